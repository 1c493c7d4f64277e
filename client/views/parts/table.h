// Lays out text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace pmud {

struct Column {
  bool is_number = false;  // Numbers are aligned to the right.
  std::vector<std::string> cells;
};

// Returns a line, without a line end, for each row. All columns must have the same number of cells.
std::vector<std::string> TableLines(const std::vector<Column>& columns);

}  // namespace pmud
