// The table of `top` on a screen: sorted by any column, filtered, and fitted to the screen's width.
// It knows only the text of its cells, so whatever column `stat` has works here too.
#pragma once

#include <string>
#include <vector>

#include "client/views/parts/table.h"

namespace pmud {

class TopTable {
 public:
  // It stays the same for a row from one update to the next.
  using RowId = const void*;

  // The first cell of each column is its heading, and the others belong to `ids`, in their order.
  // Until the user chooses a column, that order is kept, and `sorted_by` names its column.
  void Update(std::vector<Column> columns, std::vector<RowId> ids, const std::string& sorted_by);

  // `step` is 1 for the next column, and -1 for the one before.
  void SortByNeighbour(int step);
  void Reverse();
  // Keeps the rows that have this text in a name or a key, in upper or lower case.
  void Filter(std::string text);

  const std::string& filter() const { return filter_; }
  const std::string& sorted_by() const { return sorted_by_; }
  size_t all_rows() const { return ids_.size(); }
  // Positions count only the rows that pass the filter, in the order in which they are shown.
  size_t shown_rows() const { return order_.size(); }
  RowId IdAt(size_t position) const { return ids_[order_[position]]; }
  // Returns shown_rows() if the row is not shown.
  size_t PositionOf(RowId id) const;

  // Returns the headings, and then a line for each of up to `count` rows from `first`. Where the
  // width is short, the least needed columns are left out, and then names are cut.
  std::vector<std::string> Lines(size_t first, size_t count, size_t width) const;

 private:
  size_t SortColumn() const;
  void Arrange();

  std::vector<Column> columns_;
  std::vector<RowId> ids_;
  std::vector<size_t> order_;  // Indexes into `ids_`.
  std::string sorted_by_;
  bool is_sort_chosen_ = false;
  bool is_reversed_ = false;
  std::string filter_;
};

}  // namespace pmud
