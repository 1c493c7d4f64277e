#include "trace/totals/histogram.h"

#include <algorithm>
#include <bit>

namespace pmud {
namespace {

Histogram::Bar EmptyBarFrom(uint64_t from_ns) {
  const uint64_t to_ns = from_ns > UINT64_MAX / 2 ? UINT64_MAX : std::max<uint64_t>(2 * from_ns, 1);
  return {.from_ns = from_ns, .to_ns = to_ns, .count = 0};
}

}  // namespace

// A bucket's lower bound has the leading 1 of a duration and the four bits after it.
uint64_t Histogram::BucketStart(uint64_t ns) {
  constexpr int kKeptBits = 5;
  const int dropped = std::max(static_cast<int>(std::bit_width(ns)) - kKeptBits, 0);
  return (ns >> dropped) << dropped;
}

void Histogram::Add(uint64_t count, uint64_t min_ns, uint64_t max_ns) {
  if (count == 0) return;
  Bucket& bucket = buckets_[BucketStart(min_ns)];
  bucket.count += count;
  bucket.min_ns = std::min(bucket.min_ns, min_ns);
  bucket.max_ns = std::max({bucket.max_ns, max_ns, min_ns});
  count_ += count;
}

void Histogram::Add(const Histogram& other) {
  for (const auto& [start, bucket] : other.buckets_)
    Add(bucket.count, bucket.min_ns, bucket.max_ns);
}

uint64_t Histogram::CountBelow(uint64_t power_of_two_ns) const {
  uint64_t count = 0;
  for (const auto& [start, bucket] : buckets_) {
    if (start >= power_of_two_ns) break;
    count += bucket.count;
  }
  return count;
}

uint64_t Histogram::Percentile(uint32_t percent) const {
  // This is the nearest-rank method, with ranks counted from 0.
  auto rank = static_cast<uint64_t>((__uint128_t{count_} * percent + 99) / 100 - 1);
  for (const auto& [start, bucket] : buckets_) {
    if (rank < bucket.count) {
      // The bucket's durations are taken to be evenly spread between its minimum and maximum.
      const __uint128_t width = bucket.max_ns - bucket.min_ns;
      const uint64_t gaps = std::max<uint64_t>(bucket.count - 1, 1);
      return bucket.min_ns + static_cast<uint64_t>(width * rank / gaps);
    }
    rank -= bucket.count;
  }
  return max_ns();
}

std::vector<Histogram::Bar> Histogram::Bars() const {
  std::vector<Bar> bars;
  for (const auto& [start, bucket] : buckets_) {
    if (bars.empty()) bars.push_back(EmptyBarFrom(std::bit_floor(start)));
    while (bars.back().to_ns <= start) bars.push_back(EmptyBarFrom(bars.back().to_ns));
    bars.back().count += bucket.count;
  }
  return bars;
}

}  // namespace pmud
