// Finds the instructions at which a line of the source begins to run.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/dwarf/debug_info.h"

namespace pmud {

struct LineStart {
  Address address = 0;
  std::vector<Dwarf_Die> scopes;  // as far in as the function that has the line
  Dwarf_Line* row = nullptr;
};

struct FoundLine {
  int line = 0;  // the one that was asked for, or else the next with code
  std::vector<LineStart> starts;
};

// `file` is the end of a path. There is a start for each copy that the compiler made of the line.
// The error completes "FILE ".
Result<FoundLine> FindLine(DebugInfo& info, std::string_view file, int line);

}  // namespace pmud
