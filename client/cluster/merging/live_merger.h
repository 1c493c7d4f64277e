// Merges the live streams of several nodes into one trace.
//
// A replay can wait for each recording's next sample, but a node may send nothing for minutes. So
// a sample waits only briefly for earlier ones of other nodes, and an interval's tick only briefly
// for their totals. What comes later than that is still shown and counted.
//
//   LiveMerger merger(merged_header, streams, options, consumer);
//   while (!merger.has_ended()) {
//     const uint64_t due_ns = merger.Advance(NowNs());
//     ... add to the streams what comes until then ...
//   }
//   consumer.sink().OnSummary(merger.Summary());
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <queue>
#include <string>
#include <vector>

#include "client/cluster/merging/node_stream.h"
#include "client/live/packet_consumer.h"
#include "client/replay/reading/sample_translator.h"

namespace pmud {

struct MergeOptions {
  // Totals are the same in any order, so their samples need not wait.
  bool keeps_order = true;
  // How often the nodes send a tick, or 0.
  uint64_t interval_ns = 0;
  // The values of -d and -n, by which a node ends its trace unasked.
  uint64_t duration_ns = 0;
  std::optional<uint64_t> max_samples;
};

class LiveMerger {
 public:
  // There is a stream for each part of `merged`. All but `options` must outlive the merger.
  LiveMerger(const MergedHeader& merged, const std::vector<NodeStream*>& streams,
             const MergeOptions& options, PacketConsumer& consumer);

  // Passes on what need not wait any longer. Returns when to call it again, if nothing comes.
  uint64_t Advance(uint64_t now_ns);

  // Says that the nodes have been asked to stop, so that their end is expected.
  void NoteStop() { is_stopping_ = true; }
  // Passes on a node's notice, unless several others have said the same.
  void AddNotice(const std::string& host, const std::string& notice);

  bool has_enough_samples() const;
  bool has_ended() const;
  pb::Summary Summary() const;

 private:
  enum class State { kIdle, kHasSample, kAtTick, kEnded };

  struct Input {
    NodeStream& stream;
    const MergedHeader::Part& part;
    State state = State::kIdle;
    // Whether its sample has waited long enough.
    bool is_overdue = false;
    // Which tick of the merged trace it is at. The first is 1.
    uint64_t tick_number = 0;
    bool was_late = false;
  };

  struct QueuedSample {
    uint64_t end_ns;
    size_t input;

    auto operator<=>(const QueuedSample&) const = default;
  };

  void Step(size_t index, uint64_t now_ns);
  void SetState(Input& input, State state);
  void UpdateOverdue(Input& input, uint64_t now_ns);
  bool IsAtNewTick(Input& input);
  void NoteEnd(const Input& input);
  std::optional<std::string> FailureOf(const NodeStream& stream) const;
  void DeliverEarliest(uint64_t now_ns);
  uint64_t WhenSampleIsDue() const;
  uint64_t WhenTickIsDue() const;
  void Tick(uint64_t now_ns);

  const MergedHeader& merged_;
  const MergeOptions options_;
  PacketConsumer& consumer_;
  SampleTranslator translator_;
  std::vector<Input> inputs_;
  // The sample of each input that has one, with the earliest on top.
  std::priority_queue<QueuedSample, std::vector<QueuedSample>, std::greater<>> queue_;
  size_t idle_inputs_ = 0;
  size_t overdue_inputs_ = 0;
  uint64_t last_tick_number_ = 0;
  uint64_t last_tick_ns_ = 0;
  uint64_t delivered_ = 0;
  uint64_t past_limit_ = 0;
  bool is_stopping_ = false;
  std::vector<pb::FailedHost> failures_;
  // How often each notice has come, by its hash.
  std::map<size_t, size_t> notice_counts_;
};

}  // namespace pmud
