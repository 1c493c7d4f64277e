// --format csv for totals: writes a line for each row, with the figures that JSON has.
#include <array>

#include "client/views/csv/csv_columns.h"
#include "client/views/csv/csv_views.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/parts/value_text.h"
#include "client/views/totals/totals_view.h"

namespace pmud {
namespace {

void AddSumCells(const SampleTotals& totals, CsvLine& line) {
  line.Cell(totals.has_finite_sum() ? SumText(totals.sum) : "").Number(totals.sum.unknown_hits);
}

constexpr std::array kDurationHeadings{"total_ns", "min_ns", "p50_ns", "p99_ns", "max_ns"};

void AddDurationCells(const SampleTotals& totals, CsvLine& line) {
  const Histogram& durations = totals.durations;
  line.Number(durations.count());
  if (durations.count() == 0) {
    for (size_t i = 0; i < kDurationHeadings.size(); ++i) line.Cell("");
    return;
  }
  line.Number(totals.call.duration_ns).Number(durations.min_ns());
  line.Number(durations.Percentile(50)).Number(durations.Percentile(99)).Number(durations.max_ns());
}

class TotalsCsvView final : public TotalsView {
 public:
  using TotalsView::TotalsView;

 private:
  std::string RenderStack(const ShownStack& stack) const override { return CsvStack(stack); }

  // Two values that were cut alike may differ, so the cell says that they were cut.
  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    return CsvValue(field, value, IsValueCut(field, value) ? "...(cut)" : "");
  }

  bool has_stack_column() const { return options().by.stack && shows_stacks(); }

  void WriteHeadings() {
    const GroupBy& by = options().by;
    std::vector<std::string> before;
    if (options().interval_ns > 0) {
      before = {"from_ns", "to_ns"};
      if (options().time_of_day)
        before.insert(before.end(), {"from_time_of_day", "to_time_of_day"});
    }
    before.insert(before.end(), {"probe", "function"});
    for (const std::string& name : by.PlaceNames()) before.push_back(name);
    if (by.pid) before.emplace_back("pid");
    if (by.tid) before.emplace_back("tid");
    if (by.comm) before.emplace_back("comm");
    if (by.caller) before.emplace_back("caller");

    std::vector<std::string> after{"count"};
    if (!options().sum.empty()) after.insert(after.end(), {"sum", "not_in_sum"});
    if (header().has_returns()) {
      after.emplace_back("returned");
      after.insert(after.end(), kDurationHeadings.begin(), kDurationHeadings.end());
    }
    AddMeasureHeadings(header(), ratios(), after);
    if (header().has_why()) AddWhyHeadings(after);
    if (has_stack_column()) after.emplace_back("stack");
    output().Write(HeadingLine(before, by.values, after));
  }

  void AddKeyCells(const Row& row, CsvLine& line) const {
    if (interval()) {
      line.Number(interval()->from_ns).Number(interval()->to_ns);
      if (options().time_of_day) {
        line.Text(TimestampText(header(), interval()->from_ns));
        line.Text(TimestampText(header(), interval()->to_ns));
      }
    }
    const GroupBy& by = options().by;
    line.Text(ProbeName(row.probe)).Text(header().probes(static_cast<int>(row.probe)).function());
    for (const std::string& place : row.thread->places) line.Text(place);
    if (by.pid) line.Number(row.thread->pid);
    if (by.tid) line.Number(row.thread->tid);
    if (by.comm) line.Text(row.thread->comm);
    if (by.caller) line.Text(row.stack->caller);
    for (const std::string& cell : *row.values) line.Cell(cell);
  }

  void AddWhyOf(const Row& row, CsvLine& line) const {
    if (!row.why || row.why->returned.empty())
      return AddWhyCells(nullptr, WhySubjectOf(options(), header(), row.probe, 0), line);
    const Why total = row.why->returned.Total();
    AddWhyCells(&total, SubjectOf(row, row.why->returned), line);
  }

  std::string LineOf(const Row& row) const {
    const SampleTotals& totals = row.totals;
    CsvLine line;
    AddKeyCells(row, line);
    line.Number(totals.count);
    if (!options().sum.empty()) AddSumCells(totals, line);
    if (header().has_returns()) AddDurationCells(totals, line);
    AddMeasureCells(header(), ratios(), totals.call, totals.durations.count(),
                    totals.CompleteCounters(), line);
    if (header().has_why()) AddWhyOf(row, line);
    if (has_stack_column()) line.Cell(row.stack->stack);
    return line.End();
  }

  void WriteRows() override {
    if (!has_headings_) WriteHeadings();
    has_headings_ = true;
    for (const Row* row : SortedRows()) output().Write(LineOf(*row));
  }

  void End(const pb::Summary* summary) override {
    WriteRemainingRows(summary);
    if (!has_headings_) WriteHeadings();
    if (output().Flush().ok()) Say(SummaryLine(summary));
  }

  bool has_headings_ = false;
};

}  // namespace

std::unique_ptr<View> MakeTotalsCsvView(const ViewOptions& options, Output& output) {
  return std::make_unique<TotalsCsvView>(options, output);
}

}  // namespace pmud
