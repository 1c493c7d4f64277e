// Text in columns.
#pragma once

#include <string>
#include <vector>

namespace pmud {

struct Column {
  bool is_number = false;
  std::vector<std::string> cells;
};

// A line for each row of cells, without its line end.
std::vector<std::string> TableLines(const std::vector<Column>& columns);

}  // namespace pmud
