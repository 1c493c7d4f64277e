// Holds samples from when they are drained until their frames have been named, and then gives them
// to the encoder. Its vectors are reused, so in a steady state a sample allocates nothing.
//
//   batch.AddHit(hit);
//   batch.frames().push_back(number);   // For each frame of its stack.
//   batch.EndStack(end);
//   ...
//   batch.MoveTo(encoder);
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/engine/events.h"
#include "daemon/engine/totals.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/stacks/frame_table.h"
#include "trace/encoder.h"

namespace pmud {

class SampleBatch {
 public:
  SampleBatch(const TracePlan& plan, FrameTable& frame_table)
      : plan_(plan), frame_table_(frame_table) {}

  bool empty() const { return entries_.empty(); }
  bool has_room() const;

  // Each of these adds a sample. Its frames are those that are appended to frames() before
  // EndStack.
  void AddHit(const Hit& hit);
  void AddGroup(const GroupKey& key, const GroupTotals& totals, uint64_t time_ns);
  std::vector<uint32_t>& frames() { return frames_; }
  void EndStack(pb::StackEnd end);

  // A hit without a stack has nothing to wait for, and this is much quicker. The batch must be
  // empty.
  void EncodeAtOnce(const Hit& hit, TraceEncoder& encoder);

  // Hands over samples until the batch is empty or the encoder is full.
  void MoveTo(TraceEncoder& encoder);

 private:
  // An entry's counts, frames and values follow those of the one before it in their vectors.
  struct Entry {
    HitHeader header;
    uint64_t count = 1;
    size_t frames_end = 0;
    pb::StackEnd stack_end = pb::STACK_END_UNKNOWN;
    Call call;
    std::optional<Aggregate> aggregate;
  };

  // Where an entry and its parts begin.
  struct Position {
    size_t entry = 0;
    size_t frame = 0;
    size_t value = 0;
  };

  const pb::Probe& ProbeOf(uint32_t number) const {
    return plan_.header.probes(static_cast<int>(number));
  }
  void AddCounts(std::span<const __u64> counts, Call& call);
  void AddValues(const Hit& hit);
  void AttachBlob(std::string* blob, size_t max_batch_bytes, Value& value);
  void Describe(const HitHeader& header);
  void Clear();

  const TracePlan& plan_;
  FrameTable& frame_table_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> counts_;
  std::vector<uint32_t> frames_;
  std::vector<Value> values_;
  // The values point into these, and a deque never moves its elements.
  std::deque<std::string> blobs_;
  size_t blob_bytes_ = 0;
  Position next_to_move_;
  // It is reused, because clearing one takes as long as filling it in.
  SampleToEncode sample_;
};

}  // namespace pmud
