#include "client/views/top/running_totals.h"

#include <cmath>

#include "client/views/parts/time_of_day.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {

void RunningTotalsView::Tick(const TickReport& tick) {
  const std::vector<Row*> rows = SortedRows();
  MeasureRates(tick.time_ns);
  output().Write(ProgressText(tick) + ". Ctrl-C stops.\n" + Report(rows, ColumnsWithRates(rows)));
}

void RunningTotalsView::MeasureRates(uint64_t now_ns) {
  const uint64_t since_ns = std::max(ticked_ns_, header().start_time_ns());
  ticked_ns_ = now_ns;
  const double seconds = static_cast<double>(now_ns - since_ns) / kNsPerSecond;
  for (const Row& row : all_rows()) {
    Rate& rate = rates_[&row];
    const uint64_t new_hits = row.totals.count - rate.count_at_tick;
    rate.count_at_tick = row.totals.count;
    rate.per_second = std::llround(static_cast<double>(new_hits) / seconds);
  }
}

std::vector<Column> RunningTotalsView::ColumnsWithRates(const std::vector<Row*>& rows) const {
  Column rates{.is_number = true, .cells = {"now/s"}};
  for (const Row* row : rows) {
    const auto rate = rates_.find(row);
    rates.cells.push_back(rate == rates_.end() ? "?" : WithCommas(rate->second.per_second));
  }
  std::vector<Column> columns = Columns(rows);
  columns.insert(columns.begin() + 1, rates);
  return columns;
}

std::string RunningTotalsView::ProgressText(const TickReport& tick) const {
  std::string text = fmt::format("{} in {}", Counted(samples(), "sample"),
                                 FormatDuration(DurationUntil(header(), tick.time_ns)));
  if (tick.lost > 0) text += fmt::format(", {} lost", WithCommas(tick.lost));
  if (!options().time_of_day) return text;
  return TimeOfDayText(header(), tick.time_ns, /*decimals=*/3) + "  " + text;
}

}  // namespace pmud
