#include "trace/windows/backlog.h"

#include <numeric>

namespace pmud {

Result<> Backlog::Add(std::string frame) {
  pb::Batch batch;
  PMUD_TRY(reader_.Read(frame, batch));
  if (batch.has_header()) {
    *opening_.mutable_header() = batch.header();
    *opening_.mutable_notices() = batch.notices();
  }
  const auto& counts = batch.samples().count();
  const uint64_t samples = counts.empty()
                               ? batch.samples().time_delta_ns_size()
                               : std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  frame.shrink_to_fit();
  bytes_ += frame.size() + sizeof(Entry);
  samples_ += samples;
  kept_samples_ += samples;
  entries_.push_back({std::move(frame), samples, batch.reset()});
  for (; bytes_ > max_bytes_ && entries_.size() > 1; ++first_) {
    bytes_ -= entries_.front().frame.size() + sizeof(Entry);
    kept_samples_ -= entries_.front().samples;
    entries_.pop_front();
  }
  return Ok{};
}

Result<bool> Backlog::Reader::Compose(const pb::Batch& batch, std::string& frame) {
  PMUD_TRY(PacketWriter(sequence_++).Write(batch, frame));
  return true;
}

Result<bool> Backlog::Reader::Next(uint64_t end, std::string& frame) {
  if (next_ < backlog_.first_) {
    if (sequence_ == 0) return Compose(backlog_.opening_, frame);
    next_ = backlog_.first_;
    seeks_reset_ = true;
    if (!std::exchange(has_told_of_gap_, true)) {
      pb::Batch notice;
      notice.add_notices(
          "the session's backlog has dropped samples, which count as lost. Raise --backlog.");
      return Compose(notice, frame);
    }
  }
  while (next_ < end) {
    const Entry& entry = backlog_.entries_[next_++ - backlog_.first_];
    if (seeks_reset_ && !entry.is_reset) continue;
    seeks_reset_ = false;
    samples_ += entry.samples;
    frame = entry.frame;
    Renumber(frame, sequence_++);
    return true;
  }
  return false;
}

pb::Summary Backlog::Reader::Own(pb::Summary summary) const {
  summary.set_lost(summary.lost() + summary.samples() - samples_);
  summary.set_samples(samples_);
  return summary;
}

}  // namespace pmud
