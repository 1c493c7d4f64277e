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

void FitToWidth(size_t width, std::vector<Column>& columns) {
  constexpr size_t kMinTextWidth = 32;
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const Column& column : columns) {
    size_t& widest = widths.emplace_back();
    for (const std::string& cell : column.cells) widest = std::max(widest, WidthOf(cell));
  }
  const auto line_width = [&](size_t max_text_width) {
    size_t sum = 0;
    for (size_t i = 0; i < columns.size(); ++i)
      sum += kGap + (columns[i].is_number ? widths[i] : std::min(widths[i], max_text_width));
    return sum - kGap;
  };
  size_t max_text_width = std::max(width, kMinTextWidth);
  while (max_text_width > kMinTextWidth && line_width(max_text_width) > width) --max_text_width;
  for (Column& column : columns) {
    if (column.is_number) continue;
    for (std::string& cell : column.cells) cell = CutToWidth(cell, max_text_width);
  }
}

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
