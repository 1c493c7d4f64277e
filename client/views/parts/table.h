// Lays out text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace pmud {

struct Column {
  bool is_number = false;  // Numbers are aligned to the right.
  std::vector<std::string> cells;
};

// Cuts the cells of the widest columns of text, until the lines fit. It leaves each column wide
// enough to be of use, so the lines may still be too long.
void FitToWidth(size_t width, std::vector<Column>& columns);

// Returns a line, without a line end, for each row. All columns must have the same number of cells.
std::vector<std::string> TableLines(const std::vector<Column>& columns);

}  // namespace pmud
