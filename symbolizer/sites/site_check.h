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
// An address passes if two of them agree and none disagrees. Each error completes "cannot probe f:
// " and names the two sources.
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

  // That a function begins at `start`.
  Result<> CheckFunction(Address start);

  // That an instruction begins at `address`, and runs as the file has it.
  Result<> CheckInstruction(Address address);

  bool IsRelocated(const Instruction& instruction) const;

 private:
  // What one source knows of an address. A disagreement is an error instead.
  enum class Opinion { kAgrees, kCannotTell };

  Result<> CheckStart(Address start);
  Result<> GatherOpinions(Address start);
  std::string_view SourceOf(Address start) const;

  // Each is about an address at which `source` says that an instruction begins.
  Result<> CheckEnclosingSymbol(Address start, std::string_view source) const;
  Result<Opinion> AskUnwindRow(Address address, std::string_view source) const;
  Result<Opinion> AskGoTable(Address start, std::string_view source) const;
  Result<Opinion> AskDecoder(Extent span, std::string_view source, std::string_view other) const;

  Result<> AskCodeAround(Address start, std::string_view source);
  bool IsCalled(Address start);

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
  const std::vector<Extent> sections_;  // of code
  std::unordered_map<Address, Result<>> checked_starts_;
  std::optional<std::vector<PossibleBranch>> branches_to_starts_;
  // From a start to the last instruction that was confirmed, so that sites in order cost one pass.
  Extent confirmed_;
};

}  // namespace pmud
