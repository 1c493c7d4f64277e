// Finds the instructions at which a line of the source begins to run, for a SPEC such as
// ./app:parse.c:120.
//
// A line has many rows in the line table, and a probe on each would give several hits each time
// that the line runs. This picks one row for each copy of the line that the compiler made.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/dwarf/debug_info.h"

namespace pmud {

struct LineStart {
  Address address = 0;
  std::vector<Dwarf_Die> scopes;  // From the real function in to the one that has the line.
  Dwarf_Line* row = nullptr;
};

struct FoundLine {
  int line = 0;  // The one that was asked for, or else the next that has code.
  std::vector<LineStart> starts;
};

// `file` is the end of a path. The error's message is meant to follow the module's name.
Result<FoundLine> FindLine(DebugInfo& info, std::string_view file, int line);

}  // namespace pmud
