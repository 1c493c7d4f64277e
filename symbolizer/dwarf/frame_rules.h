// Makes unwind rules. A rule says, for one instruction, how to get from the registers of its frame
// to those of the caller.
//
// The daemon walks stacks, but must not parse DWARF. So the call frame information (CFI), and the
// other sources below, are turned into small programs that the daemon can run: see sym::Rule.
// Module::RuleAt tries the sources in order.
#pragma once

#include <elfutils/libdw.h>

#include <optional>

#include "proto/symbolizer.pb.h"
#include "symbolizer/arch/prologue.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

// The canonical frame address (CFA) is the value that the stack pointer had in the caller, just
// before the call. Most rules give it as a register plus an offset.
struct CfaRule {
  uint32_t reg;
  int64_t offset;

  bool operator==(const CfaRule&) const = default;
};
// Returns nothing if the rule's CFA is not that simple.
std::optional<CfaRule> CfaOf(const sym::Rule& rule);

// Whether more is on the stack than at a function's entry.
bool HasFrame(const sym::Rule& rule);

// Returns nothing if `cfi` is null or does not cover the instruction that contains `address`.
std::optional<sym::Rule> RuleFromCfi(Dwarf_CFI* cfi, Address address);

// Returns nothing unless the address is in the code for returning from a signal handler.
std::optional<sym::Rule> RuleOfSignalReturn(const ElfFile& file, Address address);

// Returns nothing if the address is not in Go code.
std::optional<sym::Rule> RuleFromGo(const GoTable& table, Address address);

// The rule for a frame of that shape, which was entered by a call.
sym::Rule CallRule(const FrameShape& shape);

}  // namespace pmud
