// Turns a source's hits into frames for the client, and accounts for every one of them.
//
// Hits are gathered first and named afterwards, in one go. Teaching the kernel is urgent and naming
// is slow, so this keeps the one from waiting for the other.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/trace/encoder.h"
#include "daemon/capture/hit_source.h"
#include "daemon/session/async_channel.h"
#include "daemon/session/trace_plan.h"
#include "daemon/session/unwinder.h"
#include "proto/control.pb.h"

namespace pmud {

class SampleStream final : private HitHandler {
 public:
  // `unwinder` is null if the trace has no stacks.
  SampleStream(const TracePlan& plan, HitSource& source, Unwinder* unwinder,
               SymbolizerClient& symbolizer, AsyncChannel& client);

  void AddNotice(std::string notice) { notices_.push_back(std::move(notice)); }

  // Reads up to a frame's worth of hits and sends them. Returns whether it read all that there
  // were. While the client is not reading, this waits, and the ring is left alone.
  Task<Result<bool>> Advance();

  bool has_enough() const { return plan_.max_samples > 0 && samples_ >= plan_.max_samples; }

  // For a muted source: whether each hit that it has tallied has been read, counted or given up.
  bool AccountsFor(const Totals& totals) const;

  // Sends what was counted in the kernel, and then the summary.
  Task<Result<>> Finish(const Totals& totals);

 private:
  // Its counts and frames follow those of the one before, in the two lists below.
  struct Pending {
    pmud_hit head;
    uint64_t count;
    size_t frame_count;
    pb::StackEnd stack_end;
  };
  struct KnownStack {
    std::vector<uint32_t> frames;
    pb::StackEnd end;
  };

  bool OnHit(const RawHit& hit) override;
  bool HasRoom() const;
  Task<bool> Gather();
  void AddGroup(const Group& group, uint64_t time_ns);
  void Encode(const Pending& hit, std::span<const uint64_t> counts,
              std::span<const uint32_t> frames);
  Task<Result<>> SendGathered();
  Task<Result<>> SendFrame();
  uint64_t CountedInKernel(const Totals& totals) const;

  const TracePlan& plan_;
  HitSource& source_;
  Unwinder* unwinder_;
  SymbolizerClient& symbolizer_;
  AsyncChannel& client_;
  FrameTable no_frames_;
  TraceEncoder encoder_;
  pb::Reply reply_;

  std::vector<Pending> pending_;
  std::vector<uint64_t> pending_counts_;
  std::vector<uint32_t> pending_frames_;
  const StackCopy* unwalked_ = nullptr;  // the stack of pending_.back()
  std::vector<std::string> notices_;
  std::unordered_map<uint64_t, KnownStack> stacks_by_hash_;

  uint64_t samples_ = 0;
  uint64_t surplus_ = 0;  // read after max_samples was reached
  uint64_t copied_ = 0;
};

}  // namespace pmud
