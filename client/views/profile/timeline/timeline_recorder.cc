#include "client/views/profile/timeline/timeline_recorder.h"

#include <algorithm>

namespace pmud {

void TimelineRecorder::Add(const pb::Header& header, const void* row, const Sample& sample) {
  const bool is_by_ticks = slice_ns_ > 0;
  const bool is_added_up = sample.aggregate || sample.count != 1;
  if (is_added_up && !is_by_ticks) lacks_times_ = true;
  if (lacks_times_ || sample.count == 0) return;

  if (!timeline_) {
    timeline_ = std::make_shared<Timeline>(FirstTimeNs(header), header.counters_size(),
                                           std::max<uint64_t>(slice_ns_, 1));
  }
  const uint32_t number = numbers_.try_emplace(row, numbers_.size()).first->second;
  uint64_t time_ns = sample.time_ns;
  if (is_by_ticks && sample.call.has_returned()) time_ns = sample.end_ns();
  if (is_added_up) time_ns = std::max(ticked_ns_, FirstTimeNs(header));
  timeline_->Add(number, time_ns, sample);
}

std::optional<uint32_t> TimelineRecorder::NumberOf(const void* row) const {
  const auto found = numbers_.find(row);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

std::shared_ptr<Timeline> TimelineRecorder::Finish(const pb::Header& header,
                                                   const pb::Summary* summary) {
  if (lacks_times_ || !timeline_) return nullptr;
  const uint64_t end_ns = summary != nullptr ? std::min(summary->end_time_ns(), range_.to_ns) : 0;
  timeline_->SetSpan({.start_ns = DurationUntil(header, range_.from_ns),
                      .end_ns = DurationUntil(header, end_ns),
                      .is_by_end = slice_ns_ > 0});
  return std::move(timeline_);
}

}  // namespace pmud
