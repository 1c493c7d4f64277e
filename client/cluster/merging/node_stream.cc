#include "client/cluster/merging/node_stream.h"

#include <algorithm>

namespace pmud {
namespace {

// Ticks and tallies count too, so that a flood of them fills the queue.
size_t QueuedBytesOf(const pb::Reply& reply) {
  constexpr size_t kBytesPerEntry = 128;
  return kBytesPerEntry + reply.ByteSizeLong();
}

}  // namespace

void NodeStream::Add(pb::Reply reply, uint64_t now_ns) {
  if (has_ended_) return;
  if (header_) {
    queued_bytes_ += QueuedBytesOf(reply);
    queue_.push_back({std::move(reply), now_ns});
  } else if (reply.has_frame()) {
    Open({std::move(reply), now_ns});
  }
}

void NodeStream::Close(std::string reason) {
  if (has_ended_ || close_reason_) return;
  close_reason_ = std::move(reason);
  if (!header_) Abandon(*close_reason_);
}

void NodeStream::Abandon(std::string reason) {
  failure_ = std::move(reason);
  has_ended_ = true;
  queue_.clear();
  queued_bytes_ = 0;
}

void NodeStream::Open(const Queued& next) {
  const pb::Reply& reply = next.reply;
  arrived_ns_ = next.arrived_ns;
  if (reply.has_tick()) {
    tick_ = reply.tick();
    lost_ = tick_->lost();
    latest_ns_ = std::max(latest_ns_, tick_->time_ns());
  } else if (reply.has_tally()) {
    counts_ = reply.tally();
    lost_ = counts_.lost();
  } else if (reply.has_frame()) {
    const Result<> loaded = decoder_.Load(reply.frame());
    is_loaded_ = loaded.ok();
    if (!loaded.ok()) Abandon("its stream is broken: " + loaded.error().message);
  }
}

void NodeStream::Step() {
  sample_ = nullptr;
  tick_.reset();
  while (!has_ended_ && !tick_) {
    if (is_loaded_) {
      sample_ = decoder_.Next();
      if (sample_ != nullptr) {
        samples_ += sample_->count;
        latest_ns_ = std::max(latest_ns_, sample_->end_ns());
        return;
      }
      is_loaded_ = false;
      decoder_.FinishPacket();
    } else if (!queue_.empty()) {
      const Queued next = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= QueuedBytesOf(next.reply);
      Open(next);
    } else {
      if (close_reason_) Abandon(*close_reason_);
      return;
    }
  }
}

void NodeStream::OnSummary(const pb::Summary& summary) {
  counts_ = summary;
  lost_ = summary.lost();
  has_ended_ = true;
}

pb::Summary NodeStream::Summary() const {
  if (!failure_) return counts_;
  pb::Summary known = counts_;
  known.set_samples(samples_);
  known.set_lost(lost_);
  known.set_hits(samples_ + lost_ + known.skipped());
  known.set_end_time_ns(std::max({known.end_time_ns(), latest_ns_, header_->start_time_ns()}));
  if (header_->engine() == pb::ENGINE_PATCH) known.mutable_engines();
  return known;
}

}  // namespace pmud
