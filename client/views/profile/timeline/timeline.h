// When each call of a profile began, and how long it took. The page draws its heat map from this,
// and adds up any part of it again when the user selects one.
//
// An entry is one call, until there are too many. Then time is cut into slices, and the calls of
// one row, one slice and one bucket of the histogram share an entry, just as they do in the kernel.
// The page selects only whole slices and buckets, so its figures stay exact.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <tuple>
#include <vector>

#include "client/views/parts/json_builder.h"
#include "trace/model.h"

namespace pmud {

class Timeline {
 public:
  // The time that the trace covers, counted from its start. A call may lie outside it.
  struct Span {
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    bool is_by_end = false;  // Whether a call stands where it ended, and not where it began.
  };

  // Times count from `start_ns`. `slice_ns` is 1 or a power of ten.
  Timeline(uint64_t start_ns, int counters, uint64_t slice_ns)
      : start_ns_(start_ns), counters_(counters), slice_ns_(static_cast<int64_t>(slice_ns)) {}

  // `row` is any number that stands for the sample's row. `time_ns` replaces the sample's own.
  void Add(uint32_t row, uint64_t time_ns, const Sample& sample);
  void SetSpan(const Span& span) { span_ = span; }

  // Adds members to an object. `rows` gives the page's index for each number that Add has had.
  void AddMembers(const std::vector<uint32_t>& rows, JsonBuilder& json) const;

 private:
  struct Entry {
    uint32_t row = 0;
    bool has_returned = false;
    int64_t at_ns = 0;  // A flight recorder has calls that began before its start.
    uint64_t count = 0;
    uint64_t total_ns = 0;
    uint64_t min_ns = 0;
    uint64_t max_ns = 0;
  };
  using MergeKey = std::tuple<uint32_t, int64_t, uint64_t>;  // The row, the slice and the bucket.

  // `counts` has each counter's value plus 1, or 0 if that is unknown.
  void Insert(Entry entry, const uint64_t* counts);
  void WidenSlices();

  uint64_t start_ns_;
  Span span_;
  size_t counters_;
  int64_t slice_ns_;
  size_t max_entries_ = 1'500'000;
  std::deque<Entry> entries_;
  std::vector<uint64_t> counts_;  // Entry by entry, one for each counter.
  bool is_merging_ = false;
  boost::unordered_flat_map<MergeKey, uint32_t> entry_of_key_;
};

}  // namespace pmud
