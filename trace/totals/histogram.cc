#include "trace/totals/histogram.h"

#include <algorithm>
#include <bit>

namespace pmud {

void Histogram::Add(uint64_t count, uint64_t min_ns, uint64_t max_ns) {
  constexpr int kKeptBits = 5;
  if (count == 0) return;
  const int dropped = std::max(static_cast<int>(std::bit_width(min_ns)) - kKeptBits, 0);
  Bucket& bucket = buckets_[min_ns >> dropped << dropped];
  bucket.count += count;
  bucket.min_ns = std::min(bucket.min_ns, min_ns);
  bucket.max_ns = std::max({bucket.max_ns, max_ns, min_ns});
  count_ += count;
}

void Histogram::Add(const Histogram& other) {
  for (const auto& [start, bucket] : other.buckets_)
    Add(bucket.count, bucket.min_ns, bucket.max_ns);
}

uint64_t Histogram::Percentile(uint32_t percent) const {
  // The nearest rank, from 0.
  auto rank = static_cast<uint64_t>((__uint128_t{count_} * percent + 99) / 100 - 1);
  for (const auto& [start, bucket] : buckets_) {
    if (rank < bucket.count) {
      return bucket.min_ns + static_cast<uint64_t>(__uint128_t{bucket.max_ns - bucket.min_ns} *
                                                   rank / std::max<uint64_t>(bucket.count - 1, 1));
    }
    rank -= bucket.count;
  }
  return max_ns();
}

std::vector<Histogram::Bar> Histogram::Bars() const {
  const auto next_after = [](uint64_t ns) {
    return ns > UINT64_MAX / 2 ? UINT64_MAX : std::max<uint64_t>(2 * ns, 1);
  };
  std::vector<Bar> bars;
  for (const auto& [start, bucket] : buckets_) {
    if (bars.empty()) bars.push_back({std::bit_floor(start), next_after(std::bit_floor(start)), 0});
    while (bars.back().to_ns <= start)
      bars.push_back({bars.back().to_ns, next_after(bars.back().to_ns), 0});
    bars.back().count += bucket.count;
  }
  return bars;
}

}  // namespace pmud
