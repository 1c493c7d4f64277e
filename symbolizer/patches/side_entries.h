// Finds the addresses at which control may arrive other than from the instruction before.
//
// A branch can come from anywhere in the file, and so can the address of a jump table. This
// searches all of the file's bytes without decoding them. So it may find too many entries, but not
// too few.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/landing_pads.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

class SideEntries {
 public:
  SideEntries(const ElfFile& file, const SymbolTable& table);

  bool IsInCode(Address address) const;
  // Whether a function begins there, or a jump table, a pointer or an exception may lead there.
  bool IsIndirectEntry(Address address) const;
  bool HasIndirectEntryIn(Extent span) const;
  // Whether some instruction computes this address, which may be that of code or of data.
  bool IsTaken(Address address) const;
  // Whether the function may have landing pads that are not among the entries.
  bool HasUnknownLandingPads(Extent function) const;

  // What may be branches to this address, with a distance of 32 bits and with one of 8.
  std::span<const PossibleBranch> LongBranchesTo(Address address) const;
  std::span<const PossibleBranch> ShortBranchesTo(Address address);

  // Reads a table of 32-bit distances from `base`, and adds their destinations as entries. Returns
  // whether it had any.
  bool AddTable(Address table, Address base);

 private:
  void FindTakenAddresses(const Segment& segment);
  void FindPointers(const Segment& segment);
  std::vector<Address> ReadDistances(Address table, Address base) const;

  const ElfFile& file_;
  const LandingPads landing_pads_;
  bool knows_landing_pads_ = false;
  std::vector<Extent> code_;

  // These three are sorted.
  std::vector<Address> indirect_entries_;
  std::vector<Address> taken_;
  std::vector<PossibleBranch> long_branches_;
  std::set<Address> added_entries_;
  // By the start of the block of code that they may lead into. Each list is sorted.
  std::map<Address, std::vector<PossibleBranch>> short_branches_;
};

}  // namespace pmud
