#include "trace/windows/backlog.h"

#include <numeric>

namespace pmud {

Result<> Backlog::Add(std::string packet) {
  pb::Batch batch;
  PMUD_TRY(reader_.Read(packet, batch));
  if (batch.has_header()) {
    *opening_.mutable_header() = batch.header();
    *opening_.mutable_notices() = batch.notices();
  }
  const auto& counts = batch.samples().count();
  const uint64_t samples = counts.empty()
                               ? batch.samples().time_delta_ns_size()
                               : std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  packet.shrink_to_fit();
  samples_ += samples;
  kept_samples_ += samples;
  entries_.push_back({std::move(packet), samples, batch.reset()});
  bytes_ += entries_.back().bytes();
  while (bytes_ > max_bytes_ && entries_.size() > 1) DropOldest();
  return Ok{};
}

void Backlog::DropOldest() {
  bytes_ -= entries_.front().bytes();
  kept_samples_ -= entries_.front().samples;
  entries_.pop_front();
  ++first_;
}

Result<bool> Backlog::Reader::Compose(const pb::Batch& batch, std::string& packet) {
  PMUD_TRY(PacketWriter(sequence_).Write(batch, packet));
  ++sequence_;
  return true;
}

Result<bool> Backlog::Reader::Next(uint64_t end, std::string& packet) {
  if (next_ < backlog_.first_) {
    // Packets were dropped before this reader got them. It needs the header in any case.
    if (sequence_ == 0) return Compose(backlog_.opening_, packet);
    next_ = backlog_.first_;
    seeks_reset_ = true;
    if (!has_reported_gap_) {
      has_reported_gap_ = true;
      pb::Batch notice;
      notice.add_notices(
          "the session's backlog has dropped samples, which count as lost. Raise --backlog.");
      return Compose(notice, packet);
    }
  }
  while (next_ < end) {
    const Entry& entry = backlog_.entries_[next_ - backlog_.first_];
    ++next_;
    if (seeks_reset_ && !entry.is_reset) continue;
    seeks_reset_ = false;
    samples_ += entry.samples;
    packet = entry.packet;
    Renumber(packet, sequence_);
    ++sequence_;
    return true;
  }
  return false;
}

pb::Summary Backlog::Reader::AdjustSummary(pb::Summary summary) const {
  summary.set_lost(summary.lost() + summary.samples() - samples_);
  summary.set_samples(samples_);
  return summary;
}

}  // namespace pmud
