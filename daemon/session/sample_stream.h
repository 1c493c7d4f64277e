// Turns a source's hits into frames for the client, and accounts for every one of them.
//
// Hits are gathered first and named afterwards, in one go. Teaching the kernel is urgent and naming
// is slow, so this keeps the one from waiting for the other.
#pragma once

#include <map>
#include <queue>
#include <string>
#include <vector>

#include "daemon/async/async_channel.h"
#include "daemon/session/sample_batch.h"
#include "daemon/stacks/named_stacks.h"
#include "daemon/stacks/unwinder.h"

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

  bool has_enough() const { return plan_.max_samples > 0 && records_ >= plan_.max_samples; }

  // The tail calls to code that is not followed, which have been read and not yet taken.
  std::vector<pmud_jump>& jumps() { return jumps_; }

  // Sends what the kernel has counted since the last time, and a tick.
  Task<Result<>> Tick(const Totals& totals);

  // Sends what the kernel has counted too. Accounts for the samples that have been sent, and for
  // what has been lost or skipped so far.
  Task<Result<>> SendTally(const Totals& totals);

  // For a muted source: whether each hit that it has tallied has been read, counted or given up.
  bool AccountsFor(const Totals& totals) const;

  // Sends the rest of what the kernel has counted, and then the summary.
  Task<Result<>> Finish(const Totals& totals);
  // After Finish.
  const pb::Summary& summary() const { return reply_.summary(); }

 private:
  bool OnHit(const RawHit& hit) override;
  void OnJump(const pmud_jump& jump) override { jumps_.push_back(jump); }
  void NoteDuration(uint64_t ns);
  Task<bool> Gather();
  Task<> WalkCopy(const StackCopy& copy);
  std::vector<Group> GroupsOf(const Totals& totals) const;
  void AddGroups(const Totals& totals, bool is_last);
  void AddLastNotices(const Totals& totals);
  pb::Summary SummaryOf(const Totals& totals, uint64_t end_ns) const;
  Task<Result<>> SendGathered();
  Task<Result<>> SendPacket();

  const TracePlan& plan_;
  HitSource& source_;
  Unwinder* unwinder_;
  SymbolizerClient& symbolizer_;
  AsyncChannel& client_;
  FrameTable no_frames_;
  TraceEncoder encoder_;
  pb::Reply reply_;

  SampleBatch batch_;
  NamedStacks stacks_;
  // A stack that is yet to be walked: of the batch's last sample, or to be named.
  const StackCopy* unwalked_ = nullptr;
  pmud_hit unwalked_head_{};
  std::vector<std::string> notices_;
  std::vector<pmud_jump> jumps_;
  std::map<std::string, pmud_group> sent_groups_;  // by the bytes of their keys
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> slowest_ns_;

  uint64_t records_ = 0;
  uint64_t counted_ = 0;   // in the groups that were sent
  uint64_t surplus_ = 0;   // read after max_samples was reached
  uint64_t doubtful_ = 0;  // calls that are counted as lost, since their exits may have been missed
  uint64_t copied_ = 0;
};

}  // namespace pmud
