// What is known of the site at which values are to be read.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "expr/ops/op_builder.h"
#include "symbolizer/arch/processor.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/frame_rules.h"
#include "symbolizer/elf/data_symbols.h"
#include "symbolizer/elf/got_entries.h"
#include "symbolizer/elf/thread_storage.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/usdt/markers.h"

namespace pmud {

// Each of these takes a pass over a whole table of the file, so its sites share the answers.
struct FileLookups {
  std::map<std::string, std::optional<DataSymbol>, std::less<>> symbols;
  std::map<uint64_t, std::optional<ThreadAccess>> thread_accesses;
  std::optional<std::map<Address, GotEntry>> got_entries;
  std::optional<std::vector<VariableEntry>> variable_entries;
};

struct ValueSite {
  const ElfFile& file;
  DebugInfo& info;
  // Says how to compute the canonical frame address (CFA) at an instruction.
  std::function<std::optional<CfaRule>(Address)> cfa_at;
  // Returns the address after each direct call of a function, and 0 for each jump to it.
  std::function<std::vector<Address>(Address)> ends_of_calls_to;
  // For a Go function, how many bytes of stack its arguments and results take, as Go's table says.
  std::optional<uint64_t> go_argument_bytes;

  Address address = 0;  // of the probe
  Extent function;
  // The probe stands for the function's entry. It may be a few instructions later, in which case
  // the stack may have grown by stack_growth bytes on the way to it.
  bool is_entry = false;
  int32_t stack_growth = 0;
  bool is_go = false;
  // The compiler has specialised this copy of the function, and may have changed its parameters.
  bool is_clone = false;
  const Marker* marker = nullptr;
  // The sample ends at another site, and not where the function returns.
  bool begins_pair = false;

  // The entries of the debug info that the site is in, from its function to the innermost block or
  // inlined copy. It is empty without debug info.
  std::vector<Dwarf_Die> scopes;
  FileLookups* lookups = nullptr;  // ValueCompiler sets this.
};

// The file may be loaded anywhere, so an address in it is computed from the program counter.
inline Term AddressInTarget(const ValueSite& site, Address address) {
  return Term{kRegisters.pc}.Plus(address - site.address);
}

inline std::string_view FunctionCodeOf(const ValueSite& site) {
  return site.file.CodeIn(site.function);
}

}  // namespace pmud
