// Holds samples from when they are drained until their frames and containers have been named, and
// then gives them to the encoder. Its vectors are reused, so in a steady state a sample allocates
// nothing.
//
//   batch.AddHit(hit);
//   batch.frames().push_back(number);   // For each frame of its stack.
//   batch.EndStack(end);
//   ...
//   batch.MoveTo(encoder);
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/engine/events.h"
#include "daemon/engine/totals.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/session/container_names.h"
#include "daemon/stacks/frame_table.h"
#include "trace/encoder.h"
#include "trace/why_to_encode.h"

namespace pmud {

class SampleBatch {
 public:
  SampleBatch(const TracePlan& plan, FrameTable& frame_table, ContainerNames& containers);

  bool empty() const { return entries_.empty(); }
  bool has_room() const;

  // Each of these adds a sample. Its frames are those that are appended to frames() between the
  // last EndStack and the next.
  void AddHit(const Hit& hit);
  void AddGroup(const GroupKey& key, const GroupTotals& totals, uint64_t time_ns);
  std::vector<uint32_t>& frames() { return frames_; }
  void EndStack(pb::StackEnd end);
  // It belongs to the sample that was added last.
  void SetWhy(WhyToEncode why);

  // Whether a hit has nothing to wait for: no sample is ahead of it, and every frame has its name,
  // as has its container.
  bool may_encode_at_once(const Hit& hit) const {
    return empty() && !frame_table_.has_unnamed() && containers_.Knows(hit.header.cgroup);
  }
  // This is much quicker than AddHit, EndStack and MoveTo, and does the same.
  void EncodeAtOnce(const Hit& hit, pb::StackEnd end, StackName stack_name, TraceEncoder& encoder);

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
    const WhyToEncode* why = nullptr;
  };

  // Where an entry and its parts begin.
  struct Position {
    size_t entry = 0;
    size_t frame = 0;
    size_t value = 0;
  };

  // What every sample needs to know of its probe. The plan has it too, but in large structs.
  struct ProbeFacts {
    uint32_t moved_by;
    FieldLayout fields;
  };

  Entry& AddEntry(const Entry& entry);
  void AddCounts(std::span<const __u64> counts, Call& call);
  void ReadValues(const Hit& hit, std::span<Value> values);
  void AttachBlob(std::string* blob, size_t max_batch_bytes, Value& value);
  void Describe(const HitHeader& header);
  void ShowFirstFrameAs(uint32_t probe, size_t first_frame);
  void ClearParts();

  const TracePlan& plan_;
  FrameTable& frame_table_;
  ContainerNames& containers_;
  std::vector<ProbeFacts> probes_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> counts_;
  std::vector<uint32_t> frames_;
  std::vector<Value> values_;
  // The values point into these, and a deque never moves its elements.
  std::deque<std::string> blobs_;
  size_t blob_bytes_ = 0;
  std::deque<WhyToEncode> whys_;
  // How many waits and sampled stacks those have.
  size_t why_parts_ = 0;
  Position next_to_move_;
  // It is reused, because clearing one takes as long as filling it in.
  SampleToEncode sample_;
  // What sample_.comm points to.
  Comm comm_{};
  // What sample_.container is the name of.
  uint32_t cgroup_ = 0;
  std::array<Value, kMaxFields> sample_values_;
};

}  // namespace pmud
