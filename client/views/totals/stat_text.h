// --format stat: writes totals as a table. In a trace of whole calls, the first few rows also get a
// histogram of their durations. `top` (client/views/top) builds on the same table.
#pragma once

#include <string>
#include <vector>

#include "client/views/parts/table.h"
#include "client/views/totals/totals_view.h"

namespace pmud {

class StatTextView : public TotalsView {
 public:
  using TotalsView::TotalsView;

 protected:
  std::vector<Column> Columns(const std::vector<Row*>& rows) const;
  // Returns the table with the rows' stacks, then the histograms, and then the slowest calls.
  std::string Report(const std::vector<Row*>& rows, const std::vector<Column>& columns) const;
  std::string SlowestCallsText() const;
  std::string HistogramText(const Row& row) const;
  // Returns where the row's time went, or nothing unless the trace has --why.
  std::string WhyTextOf(const Row& row, std::string_view indent) const;
  void End(const pb::Summary* summary) override;

 private:
  class ColumnList;

  void AddCountColumns(ColumnList& columns) const;
  void AddTimeColumns(ColumnList& columns) const;
  void AddCounterColumns(ColumnList& columns) const;
  void AddWhyColumns(ColumnList& columns) const;
  void AddKeyColumns(ColumnList& columns) const;
  std::string WhyLead(const Row& row) const;
  std::string RenderStack(const ShownStack& stack) const override;
  std::string RenderThread(const Thread& thread) const override;
  std::string RenderCall(const Sample& sample) override;
  std::string Title(const Row& row) const;
};

}  // namespace pmud
