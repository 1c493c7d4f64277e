#include "client/views/totals/stat_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "client/views/parts/text_parts.h"
#include "client/views/totals/stat_views.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxHistograms = 5;

std::string Drawn(const Histogram& histogram, const Output& output) {
  constexpr uint64_t kWidth = 40;
  const std::vector<Histogram::Bar> bars = histogram.Bars();
  uint64_t most = 1;
  for (const Histogram::Bar& bar : bars) most = std::max(most, bar.count);
  std::string text;
  for (const Histogram::Bar& bar : bars) {
    // Even one call leaves a mark.
    const auto length = static_cast<size_t>((__uint128_t{bar.count} * kWidth + most - 1) / most);
    text += fmt::format("  {:>7} - {:<7} {:>{}} |{}\n", FormatDuration(bar.from_ns),
                        FormatDuration(bar.to_ns), WithCommas(bar.count), WithCommas(most).size(),
                        output.Styled(Style::kName, std::string(length, '#')));
  }
  return text;
}

}  // namespace

std::string StatTextView::RenderStack(const ShownStack& stack) const {
  return StackText(stack, "        ", output()) + '\n';
}

std::string StatTextView::RenderThread(const Thread& thread) const { return ThreadText(thread); }

std::string StatTextView::RenderCall(const Sample& sample) {
  std::string text;
  AppendSampleText(header(), ratios(), sample, RenderedThread(*sample.thread),
                   Printable(ProbeName(sample.probe)), text);
  return shows_stacks() ? text + RenderedStack(*sample.stack) : text;
}

std::vector<Column> StatTextView::Columns(const std::vector<Row*>& rows) const {
  std::vector<Column> columns;
  const auto add = [&](std::string_view heading, bool is_number,
                       const std::function<std::string(const Row&)>& cell) {
    Column& column = columns.emplace_back(Column{is_number, {Printable(heading)}});
    for (const Row* row : rows) column.cells.push_back(Printable(cell(*row)));
  };
  const auto add_time = [&](std::string_view heading, auto ns) {
    add(heading, true,
        [&](const Row& row) { return row.durations.count() == 0 ? "-" : FormatDuration(ns(row)); });
  };
  add("count", true, [](const Row& row) { return WithCommas(row.count); });
  add("share", true, [&](const Row& row) { return Percentage(row.count, samples()); });
  if (!options().sum.empty()) {
    add("sum(" + options().sum + ')', true, [](const Row& row) {
      if (!row.has_sum()) return std::string("?");
      const bool is_plain =
          !row.sum.is_real && row.sum.integer >= 0 && row.sum.integer <= UINT64_MAX;
      return (is_plain ? WithCommas(static_cast<uint64_t>(row.sum.integer)) : row.sum.Text()) +
             (row.sum.unknown > 0 ? "+?" : "");
    });
  }
  if (header().has_returns()) {
    add_time("total", [](const Row& row) { return row.call.duration_ns; });
    add_time("min", [](const Row& row) { return row.durations.min_ns(); });
    add_time("p50", [](const Row& row) { return row.durations.Percentile(50); });
    add_time("p99", [](const Row& row) { return row.durations.Percentile(99); });
    add_time("max", [](const Row& row) { return row.durations.max_ns(); });
    add("probe", true, [&](const Row& row) {
      const std::optional<ProbeShare> overhead = OverheadOf(header(), row.call, row.counters);
      return overhead ? Percentage(overhead->ns, row.call.duration_ns) : "?";
    });
  }
  if (header().has_returns() && !header().counters().empty()) {
    add("off-cpu", true, [](const Row& row) {
      return row.call.on_cpu_ns ? FormatDuration(OffCpuNs(row.call)) : "?";
    });
  }
  for (int i = 0; i < header().counters_size(); ++i) {
    const std::string& event = header().counters(i);
    add(event, true, [&](const Row& row) { return CounterText(event, row.counters[i]); });
  }
  for (const Ratio& ratio : ratios())
    add(ratio.name, true, [&](const Row& row) { return RatioText(ratio, row.counters); });

  const GroupBy& by = options().by;
  if (by.host) add("host", false, [](const Row& row) { return row.thread->host; });
  if (by.pid) add("pid", true, [](const Row& row) { return std::to_string(row.thread->pid); });
  if (by.comm) add("comm", false, [](const Row& row) { return row.thread->comm; });
  add("function", false, [&](const Row& row) { return ProbeName(row.probe); });
  if (by.caller)
    add("caller", false,
        [](const Row& row) { return row.stack->caller.empty() ? "?" : row.stack->caller; });
  for (size_t i = 0; i < by.values.size(); ++i)
    add(by.values[i], false, [i](const Row& row) { return (*row.values)[i]; });
  if (std::any_of(rows.begin(), rows.end(),
                  [](const Row* row) { return !row->not_returned.empty(); })) {
    add("did not return", false, [](const Row& row) {
      std::vector<std::string> parts;
      for (const auto& [ending, count] : row.not_returned)
        parts.push_back(fmt::format("{} {}", WithCommas(count), EndingName(ending)));
      if (row.max_age_ns) parts.push_back("the oldest after " + FormatDuration(*row.max_age_ns));
      return fmt::format("{}", fmt::join(parts, ", "));
    });
  }
  return columns;
}

std::string StatTextView::Title(const Row& row) const {
  const GroupBy& by = options().by;
  std::string title = ProbeName(row.probe);
  if (by.host) title += " host=" + row.thread->host;
  if (by.pid) title += fmt::format(" pid={}", row.thread->pid);
  if (by.comm) title += " comm=" + row.thread->comm;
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
    if (i >= kMaxHistograms || row.durations.count() == 0) continue;
    if (row.stack->stack.empty()) {
      histograms += fmt::format("{}\n{}\n", Title(row), Drawn(row.durations, output()));
    } else {
      table += Drawn(row.durations, output()) + '\n';
    }
  }
  if (rows.back()->stack->stack.empty()) table += '\n';

  const std::vector<std::string> slowest = SlowestCalls();
  if (!slowest.empty()) histograms += output().Styled(Style::kStrong, "the slowest calls") + '\n';
  for (const std::string& call : slowest) histograms += call;
  return table + histograms + (slowest.empty() || shows_stacks() ? "" : "\n");
}

void StatTextView::End(const pb::Summary* summary) {
  const std::vector<Row*> rows = SortedRows();
  output().Write(Report(rows, Columns(rows)));
  output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
}

std::unique_ptr<View> MakeStatTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<StatTextView>(options, output);
}

}  // namespace pmud
