#include "client/views/top/top_table.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <cmath>
#include <cstdlib>

#include "client/views/parts/short_names.h"
#include "common/quantities.h"

namespace pmud {
namespace {

constexpr size_t kColumnGap = 2;
// A name gets this much of the width before any column of numbers has to go.
constexpr double kNamesShareOfWidth = 0.4;
constexpr size_t kMinTextWidth = 9;
// These make room for whole names, the first one first. An opened row shows them all.
constexpr std::array kLeastNeeded{"min", "probe", "off-cpu", "share", "did not return", "p99"};

// Reads "1,200", "12.5%" or "81.2us". What is unknown counts as the smallest.
double NumberInCell(std::string cell) {
  std::erase(cell, ',');
  if (cell.ends_with('s')) {
    const Result<uint64_t> ns = ParseDuration(cell);
    if (ns.ok()) return static_cast<double>(*ns);
  }
  char* end = nullptr;
  const double number = std::strtod(cell.c_str(), &end);
  return end == cell.c_str() || std::isnan(number) ? -HUGE_VAL : number;
}

// A column of the part of the table that is on the screen.
struct VisibleColumn {
  std::string name;
  Column column;
  size_t width = 0;
  bool is_sorted_by = false;
};

size_t TotalWidth(const std::vector<VisibleColumn>& columns, size_t max_text_width) {
  size_t total = 0;
  for (const VisibleColumn& own : columns)
    total += (own.column.is_number ? own.width : std::min(own.width, max_text_width)) + kColumnGap;
  return total - kColumnGap;
}

void LeaveOutColumns(std::vector<VisibleColumn>& columns, size_t width) {
  const auto fair_text_width = static_cast<size_t>(static_cast<double>(width) * kNamesShareOfWidth);
  for (const char* name : kLeastNeeded) {
    if (TotalWidth(columns, fair_text_width) <= width) return;
    std::erase_if(columns,
                  [&](const VisibleColumn& own) { return own.name == name && !own.is_sorted_by; });
  }
  for (size_t i = columns.size(); i-- > 0;) {
    if (TotalWidth(columns, std::max(kMinTextWidth, fair_text_width / 2)) <= width) return;
    if (columns[i].column.is_number && !columns[i].is_sorted_by)
      columns.erase(columns.begin() + static_cast<ptrdiff_t>(i));
  }
}

std::string PaddedCell(const std::string& cell, size_t width, bool is_number) {
  const std::string text = CutToWidth(cell, width);
  const std::string padding(width - WidthOf(text), ' ');
  return is_number ? padding + text : text + padding;
}

}  // namespace

void TopTable::Update(std::vector<Column> columns, std::vector<RowId> ids,
                      const std::string& sorted_by) {
  columns_ = std::move(columns);
  ids_ = std::move(ids);
  if (!is_sort_chosen_) sorted_by_ = sorted_by;
  Arrange();
}

size_t TopTable::SortColumn() const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].cells.front() == sorted_by_) return i;
  }
  return 0;
}

void TopTable::SortByNeighbour(int step) {
  sorted_by_ = columns_[(SortColumn() + columns_.size() + step) % columns_.size()].cells.front();
  is_sort_chosen_ = true;
  is_reversed_ = false;
  Arrange();
}

void TopTable::Reverse() {
  is_reversed_ = !is_reversed_;
  Arrange();
}

void TopTable::Filter(std::string text) {
  filter_ = std::move(text);
  Arrange();
}

void TopTable::Arrange() {
  order_.clear();
  for (size_t row = 0; row < ids_.size(); ++row) {
    const auto matches = [&](const Column& column) {
      return !column.is_number && boost::icontains(column.cells[row + 1], filter_);
    };
    if (filter_.empty() || std::ranges::any_of(columns_, matches)) order_.push_back(row);
  }

  // The sort is stable, so rows that show the same figure keep the order of `stat`.
  const Column& column = columns_[SortColumn()];
  if (is_sort_chosen_ && column.is_number) {
    std::vector<double> numbers(ids_.size());
    for (const size_t row : order_) numbers[row] = NumberInCell(column.cells[row + 1]);
    std::ranges::stable_sort(order_, [&](size_t a, size_t b) { return numbers[a] > numbers[b]; });
  } else if (is_sort_chosen_) {
    std::ranges::stable_sort(
        order_, [&](size_t a, size_t b) { return column.cells[a + 1] < column.cells[b + 1]; });
  }
  if (is_reversed_) std::ranges::reverse(order_);
}

size_t TopTable::PositionOf(RowId id) const {
  return std::ranges::find(order_, id, [this](size_t row) { return ids_[row]; }) - order_.begin();
}

std::vector<std::string> TopTable::Lines(size_t first, size_t count, size_t width) const {
  const size_t end = std::min(first + count, order_.size());
  std::vector<VisibleColumn> visible;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& all = columns_[i];
    VisibleColumn own{.name = all.cells.front(),
                      .column = {all.is_number, {all.cells.front()}},
                      .is_sorted_by = i == SortColumn()};
    if (own.is_sorted_by) own.column.cells.front() += all.is_number != is_reversed_ ? "▼" : "▲";
    for (size_t at = first; at < end; ++at) own.column.cells.push_back(all.cells[order_[at] + 1]);
    for (const std::string& cell : own.column.cells) own.width = std::max(own.width, WidthOf(cell));
    visible.push_back(std::move(own));
  }
  LeaveOutColumns(visible, width);
  size_t text_width = width;
  while (text_width > kMinTextWidth && TotalWidth(visible, text_width) > width) --text_width;

  std::vector<std::string> lines(visible.front().column.cells.size());
  for (const VisibleColumn& own : visible) {
    const bool is_number = own.column.is_number;
    const size_t cell_width = is_number ? own.width : std::min(own.width, text_width);
    for (size_t i = 0; i < lines.size(); ++i)
      lines[i] += PaddedCell(own.column.cells[i], cell_width, is_number).append(kColumnGap, ' ');
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace pmud
