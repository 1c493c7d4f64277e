// Summarises any number of durations in little memory, so that percentiles can be shown.
//
// There are sixteen buckets from each power of two to the next, which are the same buckets that the
// kernel counts in. The minimum and the maximum are exact, and a percentile is off by at most a
// sixteenth.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace pmud {

class Histogram {
 public:
  // Returns the lower bound of the bucket that a duration falls in.
  static uint64_t BucketStart(uint64_t ns);

  // Adds `count` durations, which must all lie in one bucket.
  void Add(uint64_t count, uint64_t min_ns, uint64_t max_ns);

  void Add(const Histogram& other);

  uint64_t count() const { return count_; }

  // Counts the durations below a power of two. That is exact, since no bucket spans one.
  uint64_t CountBelow(uint64_t power_of_two_ns) const;

  // These three need a count above 0.
  uint64_t min_ns() const { return buckets_.begin()->second.min_ns; }
  uint64_t max_ns() const { return buckets_.rbegin()->second.max_ns; }
  uint64_t Percentile(uint32_t percent) const;

  // A coarser form for drawing. Each bar goes from one power of two to the next, and the bars
  // between the first and the last are there even if they are empty.
  struct Bar {
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t count;
  };
  std::vector<Bar> Bars() const;

 private:
  struct Bucket {
    uint64_t count = 0;
    uint64_t min_ns = UINT64_MAX;
    uint64_t max_ns = 0;
  };

  std::map<uint64_t, Bucket> buckets_;  // The key is the bucket's lower bound.
  uint64_t count_ = 0;
};

}  // namespace pmud
