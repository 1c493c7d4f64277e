// What one node has sent and the merger has not yet taken. Packets wait here as they came, which is
// compressed, and only the oldest is decoded.
//
//   stream.Add(reply, NowNs());
//   for (stream.Step(); stream.sample() != nullptr; stream.Step()) Show(*stream.sample());
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/control.pb.h"
#include "trace/decoder.h"

namespace pmud {

class NodeStream final : private TraceSink {
 public:
  NodeStream() : decoder_(*this) {}

  // Takes a packet, a tick or a tally. The first packet is decoded at once, for its header.
  void Add(pb::Reply reply, uint64_t now_ns);
  // Says that nothing more will come. `reason` counts only if the summary has not come.
  void Close(std::string reason);

  // Goes on to the next sample or tick, if one has come.
  void Step();
  // At most one of these two is set. Each is valid until the next Step.
  const Sample* sample() const { return sample_; }
  const std::optional<pb::Tick>& tick() const { return tick_; }
  // When the sample or the tick came.
  uint64_t arrived_ns() const { return arrived_ns_; }

  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }
  // Whether the ids of threads and stacks have begun again since this was last called.
  bool TakeReset() { return std::exchange(was_reset_, false); }

  // While this is true, the node is not read, so that its daemon holds the hits or counts them as
  // lost.
  bool is_full() const { return queued_bytes_ >= kMaxQueuedBytes; }
  // Whether Step has reached the end of all that the node will ever send.
  bool has_ended() const { return has_ended_; }
  // It is set if the stream has ended without a summary.
  const std::optional<std::string>& failure() const { return failure_; }

  const std::optional<pb::Header>& header() const { return header_; }
  // The latest that the node has said of its losses.
  uint64_t lost() const { return lost_; }
  // Without the node's own summary, this has what is known: the samples that came, and the losses
  // up to its last tally.
  pb::Summary Summary() const;

 private:
  static constexpr size_t kMaxQueuedBytes = size_t{256} << 10;

  struct Queued {
    pb::Reply reply;
    uint64_t arrived_ns = 0;
  };

  void OnHeader(const pb::Header& header) override { header_ = header; }
  void OnSample(const Sample& /*sample*/) override {}
  void OnNotice(std::string_view notice) override { notices_.emplace_back(notice); }
  void OnSummary(const pb::Summary& summary) override;
  void OnReset() override { was_reset_ = true; }

  void Open(const Queued& next);
  void Abandon(std::string reason);

  TraceDecoder decoder_;
  std::deque<Queued> queue_;
  size_t queued_bytes_ = 0;
  std::optional<std::string> close_reason_;
  bool is_loaded_ = false;

  const Sample* sample_ = nullptr;
  std::optional<pb::Tick> tick_;
  uint64_t arrived_ns_ = 0;
  std::vector<std::string> notices_;
  bool was_reset_ = false;
  bool has_ended_ = false;
  std::optional<std::string> failure_;

  std::optional<pb::Header> header_;
  // The summary, or else the last tally.
  pb::Summary counts_;
  uint64_t samples_ = 0;
  uint64_t lost_ = 0;
  uint64_t latest_ns_ = 0;
};

}  // namespace pmud
