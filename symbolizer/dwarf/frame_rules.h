// Says how to step over a frame. libdw reads the call frame information, and this turns it into
// small programs that the daemon can run without knowing DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <optional>

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

// The canonical frame address, as a register and what is added to it.
struct CfaRule {
  uint32_t reg;
  int64_t offset;

  bool operator==(const CfaRule&) const = default;
};
// Nothing if it is not that simple.
std::optional<CfaRule> CfaOf(const sym::Rule& rule);

// Whether more is on the stack than at a function's entry.
bool HasFrame(const sym::Rule& rule);

// Nothing if `cfi` is null or does not cover the instruction that contains `address`.
std::optional<sym::Rule> RuleFromCfi(Dwarf_CFI* cfi, Address address);

// Nothing unless the address is in code for the end of a signal handler that has no CFI of its own.
std::optional<sym::Rule> RuleOfSignalReturn(const ElfFile& file, Address address);

// Nothing if the address is not in Go code.
std::optional<sym::Rule> RuleFromGo(const GoTable& table, Address address);

// For code without call frame information. It gives a rule only where the code itself shows one:
// at a function's entry, where FrameShapeAt can tell, and at the entry point.
sym::Rule RuleFromCode(const ElfFile& file, const SymbolTable& table, Address address);

}  // namespace pmud
