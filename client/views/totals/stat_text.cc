#include "client/views/totals/stat_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "client/views/parts/text_parts.h"
#include "client/views/totals/stat_views.h"
#include "client/views/why/headline.h"
#include "client/views/why/why_text.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxHistograms = 5;

std::string DrawHistogram(const Histogram& histogram, const Output& output) {
  constexpr uint64_t kWidth = 40;
  const std::vector<Histogram::Bar> bars = histogram.Bars();
  uint64_t most = 1;
  for (const Histogram::Bar& bar : bars) most = std::max(most, bar.count);
  std::string text;
  for (const Histogram::Bar& bar : bars) {
    // The length is rounded up, so that even one call leaves a mark.
    const auto length = static_cast<size_t>((__uint128_t{bar.count} * kWidth + most - 1) / most);
    text += fmt::format("  {:>7} - {:<7} {:>{}} |{}\n", FormatDuration(bar.from_ns),
                        FormatDuration(bar.to_ns), WithCommas(bar.count), WithCommas(most).size(),
                        output.Styled(Style::kName, std::string(length, '#')));
  }
  return text;
}

// "+?" marks a sum that lacks some hits.
std::string SumCell(const SampleTotals& totals) {
  if (!totals.has_sum()) return "?";
  const ValueSum& sum = totals.sum;
  const bool is_unsigned = !sum.has_real && sum.integer >= 0 && sum.integer <= UINT64_MAX;
  const std::string number =
      is_unsigned ? WithCommas(static_cast<uint64_t>(sum.integer)) : SumText(sum);
  return sum.unknown_hits > 0 ? number + "+?" : number;
}

std::string NotReturnedCell(const SampleTotals& totals) {
  std::vector<std::string> parts;
  for (const auto& [ending, count] : totals.not_returned)
    parts.push_back(fmt::format("{} {}", WithCommas(count), EndingName(ending)));
  if (totals.max_age_ns) parts.push_back("the oldest after " + FormatDuration(*totals.max_age_ns));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

// Builds a table one column at a time, from a heading and a function that gives each row's cell.
class StatTextView::ColumnList {
 public:
  using CellOf = std::function<std::string(const Row&)>;

  explicit ColumnList(const std::vector<Row*>& rows) : rows_(rows) {}

  void AddNumber(std::string_view heading, const CellOf& cell) {
    AddText(heading, cell);
    columns_.back().is_number = true;
  }

  void AddText(std::string_view heading, const CellOf& cell) {
    Column& column = columns_.emplace_back(Column{.cells = {Printable(heading)}});
    for (const Row* row : rows_) column.cells.push_back(Printable(cell(*row)));
  }

  // A row in which no call returned has no durations.
  void AddDuration(std::string_view heading, const std::function<uint64_t(const Row&)>& ns) {
    AddNumber(heading, [&ns](const Row& row) {
      return row.totals.durations.count() == 0 ? "-" : FormatDuration(ns(row));
    });
  }

  std::vector<Column> Take() { return std::move(columns_); }

 private:
  const std::vector<Row*>& rows_;
  std::vector<Column> columns_;
};

std::string StatTextView::RenderStack(const ShownStack& stack) const {
  return StackText(stack, "        ", output()) + '\n';
}

std::string StatTextView::RenderThread(const Thread& thread) const { return ThreadText(thread); }

std::string StatTextView::RenderCall(const Sample& sample) {
  std::string text;
  AppendSampleText(header(), ratios(), sample, RenderedThread(*sample.thread),
                   Printable(ShortName(sample.probe)), text, options().time_of_day);
  if (sample.why != nullptr) {
    text += WhyText(*sample.why, WhySubjectOf(options(), header(), sample), "    ", output());
    if (shows_stacks()) text += "    the call came from\n";
  }
  return shows_stacks() ? text + RenderedStack(*sample.stack) : text;
}

void StatTextView::AddCountColumns(ColumnList& columns) const {
  columns.AddNumber("count", [](const Row& row) { return WithCommas(row.totals.count); });
  columns.AddNumber("share", [&](const Row& row) { return ShareOf(row); });
  if (options().sum.empty()) return;
  columns.AddNumber("sum(" + options().sum + ')',
                    [](const Row& row) { return SumCell(row.totals); });
}

void StatTextView::AddTimeColumns(ColumnList& columns) const {
  columns.AddDuration("total", [](const Row& row) { return row.totals.call.duration_ns; });
  columns.AddDuration("min", [](const Row& row) { return row.totals.durations.min_ns(); });
  columns.AddDuration("p50", [](const Row& row) { return row.totals.durations.Percentile(50); });
  columns.AddDuration("p99", [](const Row& row) { return row.totals.durations.Percentile(99); });
  columns.AddDuration("max", [](const Row& row) { return row.totals.durations.max_ns(); });
  columns.AddNumber("probe", [&](const Row& row) {
    const std::optional<uint64_t> overhead_ns =
        OverheadNs(header(), row.totals.call, row.totals.durations.count());
    return overhead_ns ? Percentage(*overhead_ns, row.totals.call.duration_ns) : "?";
  });
  // Time on a CPU is measured only together with counters.
  if (header().counters().empty()) return;
  columns.AddNumber("off-cpu", [](const Row& row) -> std::string {
    if (row.totals.durations.count() == 0) return "-";
    return row.totals.call.on_cpu_ns ? FormatDuration(OffCpuNs(row.totals.call)) : "?";
  });
}

void StatTextView::AddWhyColumns(ColumnList& columns) const {
  const auto add = [&](std::string_view heading, const std::function<uint64_t(const Why&)>& ns) {
    columns.AddNumber(heading, [&ns](const Row& row) -> std::string {
      if (!row.why || row.why->returned.empty()) return "-";
      const Why& why = row.why->returned.times();
      if (why.unknown_ns == why.total_ns()) return "?";
      return Percentage(ns(why), why.total_ns()) + (why.unknown_calls > 0 ? "+?" : "");
    });
  };
  add("running", [](const Why& why) { return why.running_ns; });
  add("runnable", [](const Why& why) { return why.runnable_ns; });
  add("blocked", [](const Why& why) { return TotalOf(why.blocked_ns); });
}

std::string StatTextView::WhyLead(const Row& row) const {
  if (!row.why) return {};
  const WhySum& sum = row.why->returned.empty() ? row.why->in_progress : row.why->returned;
  return fmt::format("{}: {}\n\n", Title(row),
                     Printable(Headline(sum.Total(), SubjectOf(row, sum))));
}

std::string StatTextView::WhyTextOf(const Row& row, std::string_view indent) const {
  if (!row.why) return {};
  const auto text_of = [&](const WhySum& sum) {
    return WhyText(sum.Total(), SubjectOf(row, sum), indent, output());
  };
  std::string text = row.why->returned.empty() ? "" : text_of(row.why->returned);
  if (row.why->in_progress.empty()) return text;
  return fmt::format("{}{}the calls that were still in progress:\n{}", text, indent,
                     text_of(row.why->in_progress));
}

void StatTextView::AddCounterColumns(ColumnList& columns) const {
  for (int i = 0; i < header().counters_size(); ++i) {
    const std::string& event = header().counters(i);
    columns.AddNumber(event, [&](const Row& row) {
      return CounterText(event, row.totals.CompleteCounters()[i]);
    });
  }
  for (const Ratio& ratio : ratios()) {
    columns.AddNumber(ratio.name, [&](const Row& row) {
      return RatioText(ratio, row.totals.CompleteCounters());
    });
  }
}

void StatTextView::AddKeyColumns(ColumnList& columns) const {
  const GroupBy& by = options().by;
  const std::vector<std::string> place_names = by.PlaceNames();
  for (size_t i = 0; i < place_names.size(); ++i) {
    columns.AddText(place_names[i], [i](const Row& row) {
      return row.thread->places[i].empty() ? "-" : row.thread->places[i];
    });
  }
  if (by.pid)
    columns.AddNumber("pid", [](const Row& row) { return std::to_string(row.thread->pid); });
  if (by.tid)
    columns.AddNumber("tid", [](const Row& row) { return std::to_string(row.thread->tid); });
  if (by.comm) columns.AddText("comm", [](const Row& row) { return row.thread->comm; });
  columns.AddText("function", [&](const Row& row) { return ShortName(row.probe); });
  if (by.caller) {
    columns.AddText("caller", [](const Row& row) {
      return row.stack->caller.empty() ? "?" : row.stack->caller;
    });
  }
  for (size_t i = 0; i < by.values.size(); ++i)
    columns.AddText(by.values[i], [i](const Row& row) { return (*row.values)[i]; });
}

std::vector<Column> StatTextView::Columns(const std::vector<Row*>& rows) const {
  ColumnList columns(rows);
  AddCountColumns(columns);
  if (header().has_returns()) AddTimeColumns(columns);
  if (header().has_why()) AddWhyColumns(columns);
  AddCounterColumns(columns);
  AddKeyColumns(columns);
  const bool all_returned =
      std::ranges::all_of(rows, [](const Row* row) { return row->totals.not_returned.empty(); });
  if (!all_returned)
    columns.AddText("did not return", [](const Row& row) { return NotReturnedCell(row.totals); });
  return columns.Take();
}

std::string StatTextView::Title(const Row& row) const {
  const GroupBy& by = options().by;
  std::string title = ShortName(row.probe);
  for (const Label& label : ThreadLabelsOf(row))
    title += fmt::format(" {}={}", label.key, label.text);
  if (by.caller) title += " caller=" + row.stack->caller;
  for (size_t i = 0; i < by.values.size(); ++i)
    title += fmt::format(" {}={}", by.values[i], (*row.values)[i]);
  return output().Styled(Style::kStrong, Printable(title));
}

std::string StatTextView::Report(const std::vector<Row*>& rows,
                                 const std::vector<Column>& columns) const {
  if (rows.empty()) return {};
  const std::vector<std::string> lines = TableLines(columns);
  std::string table = output().Styled(Style::kStrong, lines[0]) + '\n';
  std::string histograms;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = *rows[i];
    table += lines[i + 1] + '\n' + row.stack->stack;
    if (i >= kMaxHistograms || (row.totals.durations.count() == 0 && !row.why)) continue;
    // A stack is too long for a title, so a row that has one gets its histogram right beneath it.
    const std::string histogram =
        DrawHistogram(row.totals.durations, output()) + WhyTextOf(row, "  ");
    if (row.stack->stack.empty()) {
      histograms += fmt::format("{}\n{}\n", Title(row), histogram);
    } else {
      table += histogram + '\n';
    }
  }
  const std::string left_out = LeftOutByTop();
  if (!left_out.empty()) table += output().Styled(Style::kFaint, "... and " + left_out) + '\n';
  // A stack ends with an empty line of its own.
  if (rows.back()->stack->stack.empty() || !left_out.empty()) table += '\n';
  return WhyLead(*rows.front()) + table + histograms + SlowestCallsText();
}

std::string StatTextView::HistogramText(const Row& row) const {
  return DrawHistogram(row.totals.durations, output());
}

std::string StatTextView::SlowestCallsText() const {
  const std::vector<std::string> calls = SlowestCalls();
  if (calls.empty()) return {};
  std::string text = output().Styled(Style::kStrong, "the slowest calls") + '\n';
  for (const std::string& call : calls) text += call;
  if (!shows_stacks()) text += '\n';
  return text;
}

void StatTextView::End(const pb::Summary* summary) {
  const std::vector<Row*> rows = SortedRows();
  std::vector<Column> columns = Columns(rows);
  if (const std::optional<size_t> width = output().TerminalColumns()) FitToWidth(*width, columns);
  output().Write(Report(rows, columns));
  output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
}

std::unique_ptr<View> MakeStatTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatTextView>(options, output);
}

}  // namespace pmud
