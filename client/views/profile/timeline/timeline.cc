#include "client/views/profile/timeline/timeline.h"

#include <algorithm>
#include <utility>

#include "client/views/profile/timeline/packed_numbers.h"
#include "trace/totals/histogram.h"

namespace pmud {
namespace {

// Only a forged recording has times beyond this. Within it, no sum or difference overflows.
constexpr int64_t kFarthestNs = int64_t{1} << 58;

int64_t StartOfSlice(int64_t at_ns, int64_t slice_ns) {
  return at_ns - (at_ns % slice_ns + slice_ns) % slice_ns;
}

}  // namespace

void Timeline::Add(uint32_t row, uint64_t time_ns, const Sample& sample) {
  const Call& call = sample.call;
  const Aggregate durations =
      sample.aggregate.value_or(Aggregate{.min_ns = call.duration_ns, .max_ns = call.duration_ns});
  std::array<uint64_t, kMaxCounters> counts{};
  for (size_t i = 0; i < counters_; ++i) {
    // As in any totals, the counters cover only the calls that returned.
    const std::optional<uint64_t> count = call.has_returned() ? sample.counters[i] : 0;
    counts[i] = count ? *count + 1 : 0;
  }
  Insert({.row = row,
          .has_returned = call.has_returned(),
          .at_ns = std::clamp(static_cast<int64_t>(time_ns - start_ns_), -kFarthestNs, kFarthestNs),
          .count = sample.count,
          .total_ns = call.duration_ns,
          .min_ns = durations.min_ns,
          .max_ns = durations.max_ns},
         counts.data());
  if (entries_.size() > max_entries_) WidenSlices();
}

void Timeline::Insert(Entry entry, const uint64_t* counts) {
  size_t index = entries_.size();
  if (is_merging_) {
    entry.at_ns = StartOfSlice(entry.at_ns, slice_ns_);
    const uint64_t bucket = entry.has_returned ? Histogram::BucketStart(entry.min_ns) : UINT64_MAX;
    index = entry_of_key_.try_emplace({entry.row, entry.at_ns, bucket}, index).first->second;
  }
  if (index == entries_.size()) {
    entries_.push_back(entry);
    counts_.insert(counts_.end(), counts, counts + counters_);
    return;
  }

  Entry& known = entries_[index];
  known.count += entry.count;
  known.total_ns += entry.total_ns;
  known.min_ns = std::min(known.min_ns, entry.min_ns);
  known.max_ns = std::max(known.max_ns, entry.max_ns);
  for (size_t i = 0; i < counters_; ++i) {
    uint64_t& sum = counts_[index * counters_ + i];
    sum = sum == 0 || counts[i] == 0 ? 0 : sum + counts[i] - 1;
  }
}

void Timeline::WidenSlices() {
  constexpr int64_t kMostSlices = 10'000;
  constexpr int64_t kFewestSlices = 100;
  const auto [first, last] = std::ranges::minmax_element(entries_, {}, &Entry::at_ns);
  const int64_t span_ns = last->at_ns - first->at_ns;
  // With very many stacks, wider slices would merge little, and leave no map to speak of.
  if (is_merging_ && span_ns / slice_ns_ < 10 * kFewestSlices) {
    max_entries_ *= 2;
    return;
  }
  if (is_merging_) slice_ns_ *= 10;
  while (span_ns / slice_ns_ > kMostSlices) slice_ns_ *= 10;

  std::deque<Entry> entries = std::exchange(entries_, {});
  const std::vector<uint64_t> counts = std::exchange(counts_, {});
  entry_of_key_.clear();
  is_merging_ = true;
  for (size_t i = 0; !entries.empty(); ++i) {
    Insert(entries.front(), counts.data() + i * counters_);
    entries.pop_front();
  }
}

void Timeline::AddMembers(const std::vector<uint32_t>& rows, JsonBuilder& json) const {
  PackedNumbers row_indexes;
  PackedNumbers time_steps;
  PackedNumbers counts;
  PackedNumbers totals;
  PackedNumbers extremes;
  int64_t last_ns = 0;
  for (const Entry& entry : entries_) {
    row_indexes.Add(rows[entry.row]);
    time_steps.AddSigned(entry.at_ns - last_ns);
    last_ns = entry.at_ns;
    counts.Add(entry.count);
    totals.Add(entry.has_returned ? entry.total_ns + 1 : 0);
    if (entry.count == 1) continue;
    extremes.Add(entry.min_ns);
    extremes.Add(entry.max_ns);
  }
  // A number in JavaScript has too few bits for the clock of a machine that has been up for months.
  json.Key("start_on_clock").Text(std::to_string(start_ns_));
  json.Key("start").Number(span_.start_ns);
  json.Key("end").Number(span_.end_ns);
  json.Key("is_by_end").Bool(span_.is_by_end);
  json.Key("slice").Number(slice_ns_);
  json.Key("is_merged").Bool(is_merging_);
  json.Key("rows").Raw(row_indexes.Json());
  json.Key("time_steps").Raw(time_steps.Json());
  json.Key("counts").Raw(counts.Json());
  json.Key("totals_plus_one").Raw(totals.Json());
  json.Key("extremes").Raw(extremes.Json());
  json.Key("counters_plus_one").BeginArray();
  for (size_t counter = 0; counter < counters_; ++counter) {
    PackedNumbers values;
    for (size_t at = counter; at < counts_.size(); at += counters_) values.Add(counts_[at]);
    json.Raw(values.Json());
  }
  json.EndArray();
}

}  // namespace pmud
