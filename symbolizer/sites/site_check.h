// Gets a second opinion on every address before a probe goes there.
//
// The kernel writes its breakpoint wherever it is told to. Inside an instruction, that crashes the
// program or changes its results. So no address rests on one table, which may be wrong or may be
// misread. These sources are independent of each other:
//
//   - the symbol table, with where functions begin and end;
//   - the unwind tables, each row of which begins at an instruction;
//   - Go's function table, and its table of frame sizes;
//   - the code itself, decoded from an earlier start, or calling the address.
//
// An address passes if two of them agree and none disagrees. An error names the two sources that
// disagree, and is meant to follow the words "cannot probe f: ".
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "common/result.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/relocations.h"
#include "symbolizer/names/go_table.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

inline constexpr std::string_view kRelocatedHazard =
    "the loader rewrites it, while the kernel would run it as the file has it";

class SiteCheck {
 public:
  // `unwind_tables` may be null.
  SiteCheck(const ElfFile& file, const SymbolTable& table, const GoTable& go_table,
            Dwarf_CFI* unwind_tables, Relocations& relocations);

  // Confirms that a function begins at `start`.
  Result<> CheckFunction(Address start);

  // Returns the address after each direct call of the function, and 0 for each jump to it.
  std::vector<Address> EndsOfCallsTo(Address start);

  // Confirms that an instruction begins at `address`, and runs as the file has it.
  Result<> CheckInstruction(Address address);

  // Whether the loader rewrites it.
  bool IsRelocated(const Instruction& instruction) const;

 private:
  // What one source knows of an address. A disagreement is an error instead.
  enum class Opinion { kAgrees, kCannotTell };

  // A "start" is where a function or a section begins. Decoding goes forward from one, so it must
  // itself be confirmed first. CheckStart caches what GatherOpinions finds.
  Result<> CheckStart(Address start);
  Result<> GatherOpinions(Address start);
  // The name of the table that has this start, for the messages.
  std::string_view SourceOf(Address start) const;

  // Each of these tests an address at which `source` says that an instruction begins.
  Result<> CheckEnclosingSymbol(Address start, std::string_view source) const;
  Result<Opinion> AskUnwindRow(Address address, std::string_view source) const;
  Result<Opinion> AskGoTable(Address start, std::string_view source) const;
  // Tests the end of `span`, by decoding from its start, which `other` vouches for.
  Result<Opinion> AskDecoder(Extent span, std::string_view source, std::string_view other) const;
  Result<Opinion> AskCodeBefore(Address start, std::string_view source) const;
  Result<> AskCodeAround(Address start, std::string_view source);

  // Whether a real direct call or jump leads there.
  bool IsCalled(Address start);
  const std::vector<PossibleBranch>& BranchesToStarts();

  // Null if the address is in none.
  const Extent* SectionAround(Address address) const;
  // Where to decode from, to arrive at `start` without relying on the function just before it.
  Address DistantStartBefore(Address start) const;
  // The nearest function or section that begins at or before `address`.
  std::optional<Address> StartBefore(Address address) const;

  const ElfFile& file_;
  const SymbolTable& table_;
  const GoTable& go_table_;
  Dwarf_CFI* unwind_tables_;
  Relocations& relocations_;
  const std::vector<Extent> sections_;  // Those that hold code.
  std::unordered_map<Address, Result<>> checked_starts_;
  std::optional<std::vector<PossibleBranch>> branches_to_starts_;
  // From a start to the last instruction that was confirmed after it. Decoding resumes there, so
  // that checking a function's sites in order takes one pass.
  Extent confirmed_;
};

}  // namespace pmud
