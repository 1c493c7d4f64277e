// The part of TotalsView that gives each interval of --interval its own rows.
#include <algorithm>

#include "client/views/totals/totals_view.h"

namespace pmud {
namespace {

// The intervals lie end to end, and one of them begins at `origin_ns`.
uint64_t EndOfIntervalAt(uint64_t time_ns, uint64_t origin_ns, uint64_t length_ns) {
  const uint64_t into_ns = (time_ns % length_ns + length_ns - origin_ns % length_ns) % length_ns;
  return time_ns + std::min(length_ns - into_ns, UINT64_MAX - time_ns);
}

}  // namespace

void TotalsView::TurnToIntervalOf(uint64_t time_ns) {
  latest_ns_ = std::max(latest_ns_, time_ns);
  if (!options().replayed) return;
  if (interval_ && interval_->from_ns <= time_ns && time_ns < interval_->to_ns) return;
  const uint64_t length_ns = options().interval_ns;
  const uint64_t to_ns = EndOfIntervalAt(time_ns, options().replayed->from_ns, length_ns);
  interval_ = {to_ns - std::min(to_ns, length_ns), to_ns};
  table_ = &replayed_tables_[to_ns];
  last_row_ = nullptr;
}

void TotalsView::WriteInterval(const TimeRange& range, Table& table) {
  interval_ = range;
  table_ = &table;
  WriteRows();
  table = {};
  last_row_ = nullptr;
  written_to_ns_ = range.to_ns;
}

void TotalsView::Tick(const TickReport& tick) {
  if (has_intervals()) WriteInterval({written_to_ns_, tick.time_ns}, main_table_);
}

void TotalsView::WriteRemainingRows(const pb::Summary* summary) {
  if (!has_intervals()) {
    WriteRows();
    SayWhatTopLeftOut();
    return;
  }
  uint64_t end_ns = std::max(summary != nullptr ? summary->end_time_ns() : 0, latest_ns_ + 1);
  if (options().replayed) end_ns = std::min(end_ns, options().replayed->to_ns);

  // A replay leaves `main_table_` empty, so that stands for the time between its tables.
  for (auto& [to_ns, table] : replayed_tables_) {
    const uint64_t from_ns = to_ns - std::min(to_ns, options().interval_ns);
    if (from_ns > written_to_ns_) WriteInterval({written_to_ns_, from_ns}, main_table_);
    WriteInterval({from_ns, std::min(to_ns, end_ns)}, table);
  }
  // After -n has stopped the counting, there may have been more hits.
  const bool has_all = !options().max_samples || samples() < *options().max_samples;
  if ((end_ns > written_to_ns_ && has_all) || !main_table_.rows.empty())
    WriteInterval({written_to_ns_, std::max(end_ns, written_to_ns_ + 1)}, main_table_);
  SayWhatTopLeftOut();
}

}  // namespace pmud
