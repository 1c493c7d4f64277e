// Turns the engines' events into packets for the client, and accounts for every hit.
//
// Hits are first gathered into a batch, and their frames are named afterwards, all at once. Walking
// a copied stack is urgent, because it uploads the rules that stop the copying. Naming is slow, and
// this way the walks do not wait for it. Once all frames have names, hits go straight to the
// encoder. With --key, hits go to pairs/keyed_pairs.h first, and the batch gets whole pairs from
// it. The methods that account for the hits are in stream_reports.cc.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/async/async_channel.h"
#include "daemon/engine/engine.h"
#include "daemon/session/engine_list.h"
#include "daemon/session/pairs/keyed_pairs.h"
#include "daemon/session/progress_tracker.h"
#include "daemon/session/sample_batch.h"
#include "daemon/stacks/named_stacks.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/threads/thread_monitor.h"
#include "daemon/why/call_explainer.h"

namespace pmud {

struct TraceTotals {
  // In the order in which the stream was given the engines.
  std::vector<Totals> by_engine;
  ProcessTotals processes;
};

class SampleStream final : private EventSink {
 public:
  // `unwinder` is null if the trace has no stacks, and `explainer` unless it has --why.
  SampleStream(const TracePlan& plan, const EngineList& engines, Unwinder* unwinder,
               CallExplainer* explainer, Services& services, AsyncChannel& client);

  void AddEngine(Engine& engine, const std::set<uint32_t>& probes);

  // It goes out with the next packet.
  void AddNotice(std::string notice) { notices_.push_back(std::move(notice)); }

  // Drains up to a packet's worth of hits and sends them. Returns whether that was all there were.
  // While the client is not reading, this waits, and the engines' buffers fill.
  Task<Result<bool>> Advance();
  // Every hit before this time has been drained or lost. That can be earlier than the last Advance
  // that returned true, because an engine may gather its hits in the background.
  uint64_t drained_up_to_ns() const;

  bool reached_sample_limit() const {
    return plan_.max_samples > 0 && single_hits_ >= plan_.max_samples;
  }

  // These three send what the engines' groups have gained since the last time, and then one reply.
  // A tick ends an interval. A tally is a summary of the trace so far.
  Task<Result<>> SendTick(const TraceTotals& totals, uint64_t read_at_ns);
  Task<Result<>> SendTally(const TraceTotals& totals);
  Task<Result<>> SendSummary(const TraceTotals& totals);
  // These are for a trace that reports its progress. SendSummary sends the last of it.
  Task<Result<>> SendProgress(const TraceTotals& totals);
  void NoteGap();
  void NoteStop();
  // This is valid after SendSummary.
  const pb::Summary& summary() const { return reply_.summary(); }

  // For engines that have stopped: whether every hit in their totals was skipped, lost, added to a
  // group, or has arrived here.
  bool AccountsFor(const TraceTotals& totals) const;

 private:
  // Each engine has its own ids for stacks, and its own groups.
  struct Source {
    Engine* engine = nullptr;
    size_t functions = 0;
    // Every hit that it had before this time has been drained or lost.
    uint64_t drained_up_to_ns = 0;
    NamedStacks stacks;
    std::map<GroupKey, GroupTotals> sent_groups;
  };

  // A copied stack that has yet to be walked.
  struct PendingWalk {
    const StackCopy* copy = nullptr;
    pid_t pid = 0;
    uint64_t time_ns = 0;
    uint64_t python_id = 0;
    bool python_comes_later = false;
    // The id that it defines. Without one, it is the stack of the batch's last sample.
    std::optional<uint64_t> defines_id;
    // If this is set, it is the stack of that hit instead.
    HeldHit* held = nullptr;
  };

  Next OnHit(const Hit& hit) override;
  Next OnStackDefinition(const HitHeader& header, const HitStack& stack) override;
  void OnPythonPiece(const pmud_python_piece& piece) override;
  void OnPythonFrames(uint64_t stack_id, uint64_t python_id) override;
  size_t room_for_plain_hits(uint32_t cgroup) const override;
  void OnPlainHits(PlainSamples hits, uint32_t cgroup) override;
  Next TakeHit(const Hit& hit);
  bool has_python() const { return unwinder_ != nullptr && unwinder_->has_python(); }
  HitStack WithPython(HitStack stack);
  void AddPython(uint64_t python_id, WalkedStack& stack);
  static PendingWalk WalkFor(const HitHeader& header, const HitStack& stack);
  uint64_t NameOfStack(const Hit& hit) const;
  pb::StackEnd AppendFrames(const Hit& hit, std::vector<uint32_t>& frames);
  void RememberStack(const HitStack& stack);

  Next HoldForPairing(const Hit& hit);
  Task<> PairDrainedHits();
  KeyedPairs::Deliver PairDeliverer();
  uint64_t FinishPairs(const TraceTotals& totals, uint64_t end_ns);

  Task<bool> Gather();
  bool DrainSource();
  Task<> WalkPendingCopy();
  std::optional<CallToExplain> CallThatNeedsExplaining(const Hit& hit);
  Task<> ExplainPendingCall();
  void AddGroups(const TraceTotals& totals, bool is_last);
  void AddLastNotices(const TraceTotals& totals);
  pb::EngineShares EngineShares(const TraceTotals& totals) const;
  pb::Summary SummaryOf(const TraceTotals& totals, uint64_t end_ns) const;
  Task<Result<>> SendProgressUntil(uint64_t complete_until_ns, bool is_last);
  Task<Result<>> SendGathered();
  Task<Result<>> SendPacket();

  const TracePlan& plan_;
  Unwinder* const unwinder_;
  CallExplainer* const explainer_;
  SymbolizerClient& symbolizer_;
  Workers& workers_;
  AsyncChannel& client_;
  FrameTable no_frames_;
  // With --key, this is the header without the probes that only end pairs.
  const std::optional<pb::Header> header_of_pairs_;
  TraceEncoder encoder_;
  pb::Reply reply_;

  std::deque<Source> sources_;
  Source* draining_ = nullptr;
  size_t next_source_ = 0;

  ContainerNames containers_;
  SampleBatch batch_;
  std::optional<PendingWalk> pending_walk_;
  // The batch's last sample, if it has yet to be explained.
  std::optional<CallToExplain> pending_call_;
  std::vector<std::string> notices_;
  std::optional<uint64_t> stopped_ns_;
  std::optional<KeyedPairs> pairs_;
  // It takes the stack of a hit that `pairs_` has no use for.
  HeldHit unneeded_hit_;
  std::optional<ProgressTracker> progress_;

  // The hits that became samples, one by one or as part of a group.
  uint64_t single_hits_ = 0;
  uint64_t grouped_hits_ = 0;
  // These arrived after the limit on samples was reached, and are reported as skipped.
  uint64_t hits_past_limit_ = 0;
  uint64_t copied_stacks_ = 0;
};

}  // namespace pmud
