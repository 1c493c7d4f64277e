#include "client/views/parts/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace pmud {
namespace {

size_t WidthOf(const Column& column) {
  // A longer cell does not widen the column, so it shifts only the rest of its own line.
  constexpr size_t kMaxWidth = 64;
  size_t width = 0;
  for (const std::string& cell : column.cells) {
    if (cell.size() <= kMaxWidth) width = std::max(width, cell.size());
  }
  return width;
}

}  // namespace

std::vector<std::string> TableLines(const std::vector<Column>& columns) {
  std::vector<std::string> lines(columns.front().cells.size());
  for (const Column& column : columns) {
    const size_t width = WidthOf(column);
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string& cell = column.cells[i];
      lines[i] += column.is_number ? fmt::format("{:>{}}  ", cell, width)
                                   : fmt::format("{:<{}}  ", cell, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace pmud
