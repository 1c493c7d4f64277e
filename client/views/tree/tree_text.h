// Writes a call tree as a table, in which each function is indented beneath its caller.
#pragma once

#include <string>
#include <vector>

#include "client/output/output.h"
#include "client/views/tree/path_totals.h"

namespace pmud {

// `names` has a printable name for each function.
void WriteTree(const std::vector<PathTotals::Node>& nodes, const std::vector<std::string>& names,
               Output& output);

}  // namespace pmud
