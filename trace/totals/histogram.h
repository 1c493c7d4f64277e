// Durations, in sixteen buckets from each power of two to the next, as the kernel counts them. The
// least and the most are exact, and a percentile is off by at most a sixteenth.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace pmud {

class Histogram {
 public:
  // Calls that lie in one bucket.
  void Add(uint64_t count, uint64_t min_ns, uint64_t max_ns);

  void Add(const Histogram& other);

  uint64_t count() const { return count_; }

  // The rest need a count above 0.
  uint64_t min_ns() const { return buckets_.begin()->second.min_ns; }
  uint64_t max_ns() const { return buckets_.rbegin()->second.max_ns; }
  uint64_t Percentile(uint32_t percent) const;

  // From a power of two to the next, with no gaps.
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

  std::map<uint64_t, Bucket> buckets_;  // by where they begin
  uint64_t count_ = 0;
};

}  // namespace pmud
