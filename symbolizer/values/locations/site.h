// What is known of the place at which values are to be read.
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
  std::function<std::optional<CfaRule>(Address)> cfa_at;

  Address address = 0;  // of the probe
  Extent function;
  // The probe stands for the function's entry, though the stack may have grown on the way to it.
  bool is_entry = false;
  int32_t stack_growth = 0;
  bool is_go = false;
  bool is_clone = false;
  const Marker* marker = nullptr;

  // From the function to the innermost block or inlined copy. Empty without debug info.
  std::vector<Dwarf_Die> scopes;
};

}  // namespace pmud
