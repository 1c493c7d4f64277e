#include "client/views/parts/table.h"

#include <algorithm>

#include "client/views/parts/short_names.h"

namespace pmud {
namespace {

size_t ColumnWidth(const Column& column) {
  // A longer cell does not widen the column, so it shifts only the rest of its own line.
  constexpr size_t kMaxWidth = 64;
  size_t width = 0;
  for (const std::string& cell : column.cells) {
    const size_t cell_width = WidthOf(cell);
    if (cell_width <= kMaxWidth) width = std::max(width, cell_width);
  }
  return width;
}

}  // namespace

std::vector<std::string> TableLines(const std::vector<Column>& columns) {
  std::vector<std::string> lines(columns.front().cells.size());
  for (const Column& column : columns) {
    const size_t width = ColumnWidth(column);
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string& cell = column.cells[i];
      const std::string padding(width - std::min(width, WidthOf(cell)), ' ');
      lines[i] += column.is_number ? padding + cell : cell + padding;
      lines[i] += "  ";
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace pmud
