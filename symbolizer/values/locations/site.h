// What is known of the site at which values are to be read.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/frame_rules.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/usdt/markers.h"

namespace pmud {

struct ValueSite {
  const ElfFile& file;
  DebugInfo& info;
  // Says how to compute the canonical frame address (CFA) at an instruction.
  std::function<std::optional<CfaRule>(Address)> cfa_at;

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
};

}  // namespace pmud
