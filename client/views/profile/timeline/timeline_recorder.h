// Fills a Timeline as a view receives samples, and decides which time each of them has.
//
// A single call has its own. Calls that the kernel has added up have none, but a live trace reads
// those at each tick, so they ended since the tick before. Without ticks there is no timeline.
#pragma once

#include <memory>

#include "client/views/profile/timeline/timeline.h"
#include "client/views/view_options.h"

namespace pmud {

class TimelineRecorder {
 public:
  explicit TimelineRecorder(const ViewOptions& options)
      : slice_ns_(options.slice_ns), range_(options.replayed.value_or(TimeRange())) {}

  // `row` is any address that stands for the sample's row.
  void Add(const pb::Header& header, const void* row, const Sample& sample);
  void Tick(uint64_t time_ns) { ticked_ns_ = time_ns; }

  // Returns the number that the row has in the timeline, if it has any call there.
  std::optional<uint32_t> NumberOf(const void* row) const;
  // Returns null if there is no timeline. `summary` is null if the trace was cut short.
  std::shared_ptr<Timeline> Finish(const pb::Header& header, const pb::Summary* summary);

 private:
  const uint64_t slice_ns_;
  const TimeRange range_;
  uint64_t ticked_ns_ = 0;
  bool lacks_times_ = false;
  std::shared_ptr<Timeline> timeline_;
  boost::unordered_flat_map<const void*, uint32_t> numbers_;
};

}  // namespace pmud
