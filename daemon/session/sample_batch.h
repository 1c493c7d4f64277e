// Samples that wait, in the kernel's terms, until their frames have been named.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/plan/trace_plan.h"
#include "trace/encoder.h"

namespace pmud {

class SampleBatch {
 public:
  explicit SampleBatch(const TracePlan& plan) : plan_(plan) {}

  bool has_room() const;

  // Each adds a sample. Its frames are those that are appended to frames() before EndStack.
  void AddHit(const RawHit& hit);
  void AddGroup(const Group& group, uint64_t time_ns);
  std::vector<uint32_t>& frames() { return frames_; }
  void EndStack(pb::StackEnd end);

  // Hands over the samples that are left, until the encoder is full. Returns whether all are gone.
  bool MoveTo(TraceEncoder& encoder);

 private:
  // Its counts, frames and values follow those of the one before.
  struct Entry {
    pmud_hit head;
    uint64_t count = 1;
    size_t frames_end = 0;
    pb::StackEnd stack_end = pb::STACK_END_UNKNOWN;
    Call call;
    std::optional<Aggregate> aggregate;
  };
  struct Cursor {
    size_t entry = 0;
    size_t frame = 0;
    size_t value = 0;
  };

  const pb::Probe& ProbeOf(uint32_t number) const {
    return plan_.header.probes(static_cast<int>(number));
  }
  void AddValues(const RawHit& hit);
  void AddCounts(const __u64* counts);

  const TracePlan& plan_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> counts_;
  std::vector<uint32_t> frames_;
  std::vector<Value> values_;
  std::deque<std::string> blobs_;
  size_t blob_bytes_ = 0;
  Cursor moved_;
};

}  // namespace pmud
