// Chooses the instruction that stands for a function's entry.
//
// The first instruction is the obvious site, but it may be unsafe to probe, or dear. A later one
// serves as well if every call reaches it, once, with its arguments as they were: the way there is
// straight, changes no argument, and nothing else in the file jumps into it. That last condition
// matters. glibc's mempcpy jumps to the second instruction of memmove.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/result.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/sites/site_check.h"

namespace pmud {

struct EntrySite {
  Address address = 0;
  // The function jumps back to its entry, so one call may hit more than once.
  bool may_repeat = false;
  // Where such a jump leads: the first instruction that runs once a call.
  Address head = 0;
  int32_t stack_growth = 0;  // from the entry to the site
};

class SitePlanner {
 public:
  SitePlanner(const ElfFile& file, const SymbolTable& table, const GoTable& go_table,
              Relocations& relocations, SiteCheck& check);

  // With a shadow stack, a probe on a call kills the process on some kernels.
  enum class Calls { kMayBeProbed, kAreSpared };

  // The error completes "cannot probe f: ".
  Result<EntrySite> Plan(Extent function, Calls calls = Calls::kMayBeProbed);

  // If so, Plan succeeds.
  bool HasSafeEntry(Extent function);

  // For a place inside a function: `address`, or the next safe instruction that stands for it.
  Result<Address> PlanInside(Address address);

  std::optional<Instruction> InstructionAround(Address address) const;
  // Whether the file has Go code, and whether this is some, not the C code beside it.
  bool is_go() const { return is_go_; }
  bool IsGoCode(Address address) const;

 private:
  Result<EntrySite> Choose(Extent function, Calls calls);
  std::optional<Instruction> At(Address address, Extent function) const;
  std::optional<Instruction> AfterGoStackCheck(Extent function) const;
  Address MoveForward(const Instruction& first, Extent function, Calls calls);

  // The first address in `span` at which control may arrive other than from the instruction before.
  Address FirstSideEntry(Extent span);
  bool JumpsBackTo(Address entry, Extent function) const;
  // Whether no jump of the function leads past the start of `span`, up to and including its end.
  bool IsStraight(Extent span, Extent function) const;
  bool HasIndirectJump(Extent function) const;
  // Whether the function takes that address, or refers to a jump table that has it.
  bool IsInJumpTable(Address address, Extent function);
  const std::vector<PossibleBranch>& LongBranchesPastEntries();

  const ElfFile& file_;
  const SymbolTable& table_;
  const GoTable& go_table_;
  Relocations& relocations_;
  SiteCheck& check_;
  const bool is_go_;
  std::optional<std::vector<PossibleBranch>> long_branches_;
  std::map<std::pair<Address, Calls>, Result<EntrySite>> plans_;
};

}  // namespace pmud
