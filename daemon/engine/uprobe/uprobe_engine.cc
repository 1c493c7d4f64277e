#include "daemon/engine/uprobe/uprobe_engine.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <set>
#include <utility>

#include "common/clock.h"
#include "daemon/bpf/fallback.h"
#include "daemon/engine/under_notices.h"
#include "daemon/engine/uprobe/calls/call_keeper.h"
#include "daemon/engine/uprobe/calls/jump_follower.h"
#include "daemon/engine/uprobe/kernel/kernel_rule_cache.h"
#include "daemon/engine/uprobe/kernel/kernel_totals.h"
#include "daemon/engine/uprobe/repair_notices.h"
#include "daemon/engine/uprobe/uprobe_tracer.h"

namespace pmud {
namespace {

// How often the engine is maintained while a process is missing its probes: a confined caller's new
// child, or any process that runs a file which is open for writing.
constexpr uint64_t kUrgentIntervalNs = 4 * kNsPerMs;
// Most writers close the file at once. One that has not done so by now is no longer urgent.
constexpr uint64_t kBriefWriterNs = kNsPerSecond;

class UprobeEngine final : public Engine {
 public:
  UprobeEngine(const EngineContext& context, std::shared_ptr<UprobeTracer> tracer,
               std::unique_ptr<KernelRuleCache> rules, std::shared_ptr<CodeClaims> claims)
      : plan_(context.plan),
        workers_(context.services.workers),
        host_(context.host),
        tracer_(std::move(tracer)),
        rules_(std::move(rules)),
        notices_(plan_, host_) {
    if (!plan_.exits) return;
    calls_.emplace(tracer_->plan(), tracer_->threads(), tracer_->programs(), tracer_->placement(),
                   workers_, host_);
    jumps_.emplace(*plan_.exits, tracer_->programs(), tracer_->placement(), context.services, host_,
                   std::move(claims));
  }

  pb::Engine kind() const override { return pb::ENGINE_UPROBE; }

  Task<Result<std::vector<Declined>>> Attach(std::span<const uint32_t> probes) override {
    Result<std::vector<uint32_t>> refused;
    const std::function<void()> attach = [&] { refused = tracer_->Attach(probes); };
    co_await workers_.Run(attach);
    if (!refused.ok()) co_return refused.error();
    PMUD_CO_TRY(CheckNoExitWasRefused(*refused));

    std::vector<Declined> declined;
    for (const uint32_t probe : probes) {
      if (!std::ranges::binary_search(*refused, probe)) continue;
      declined.push_back(
          {probe, fmt::format("the kernel refuses a probe on {}", plan_.ProbeName(probe))});
    }
    has_probes_ = declined.size() < probes.size();
    co_return declined;
  }

  Result<> Start() override {
    WarnOfSideEffects();
    tracer_->programs().Arm();
    if (awaits_children()) host_.RequestMaintenance();
    return Ok{};
  }

  WakeFds wake_fds() const override {
    return {.drain = tracer_->programs().ring_map(), .maintain = tracer_->programs().alarm_map()};
  }

  RuleCache* rule_cache() override { return rules_.get(); }

  bool Drain(EventSink& sink) override {
    RingReader& ring = tracer_->ring();
    if (!calls_) return ring.Drain(sink);
    const bool is_drained = calls_->Drain(ring, sink);
    if (ring.has_jumps()) host_.RequestMaintenance();
    return is_drained;
  }

  Task<Totals> Flush() override {
    const BpfObject& object = tracer_->programs().object();
    KernelTotals kernel;
    std::vector<uint32_t> over_rate_limit;
    const std::function<void()> read = [&] {
      kernel = ReadKernelTotals(object);
      if (object.config().max_rate > 0) over_rate_limit = ReadProbesOverRateLimit(object);
    };
    co_await workers_.Run(read);
    if (is_finished_) notices_.NoteEndOfTrace(over_rate_limit);

    Totals totals{
        .hits = kernel.hits, .skipped = kernel.skipped, .groups = std::move(kernel.groups)};
    if (calls_) {
      calls_->AddLosses(kernel.lost, totals);
    } else {
      totals.losses.push_back({.count = kernel.lost});
    }
    pmud_state& state = object.state();
    AddUnderNotices(std::atomic_ref(state.unnoted_under_calls),
                    std::atomic_ref(state.unwound_under_calls), totals.notices);
    AddFallbackNotices(state, plan_.instrumentation.rights, totals.notices);
    co_return totals;
  }

  Task<Result<Status>> Maintain() override {
    if (tracer_->placement().NeedsRepair()) PMUD_CO_TRY(co_await Repair());
    if (calls_ && has_probes_ && !is_stopped_) {
      co_await jumps_->Follow(tracer_->ring().TakeJumps());
      co_await calls_->ReviewIfDue();
    }
    Status status{.has_probes = has_probes_};
    if (awaits_children() || awaits_writer()) status.maintain_within_ns = kUrgentIntervalNs;
    co_return status;
  }

  void Stop() override {
    is_stopped_ = true;
    tracer_->programs().Disarm();
  }

  Task<> Finish() override {
    NoteRepairs(tracer_->placement().Unrepaired());
    if (calls_ && !host_.reached_sample_limit()) co_await calls_->ReviewForTheLastTime();
    tracer_->programs().Mute();
    is_finished_ = true;
    workers_.RunLater([tracer = tracer_] { tracer->Detach(); });
  }

 private:
  // A call that misses an exit would never end, so the trace cannot do without any of them.
  Result<> CheckNoExitWasRefused(const std::vector<uint32_t>& refused) const {
    if (refused.empty() || refused.back() < plan_.probes.size()) return Ok{};
    const ProbeSite& exit = tracer_->plan().sites[refused.back()];
    if (exit.action.exit == PMUD_EXIT_NONE || exit.action.exit == PMUD_EXIT_MARKER) {
      return Fail("the kernel refuses a probe at offset {:#x} of {}. Give {} another function.",
                  exit.offset, plan_.PathOf(exit.file),
                  exit.action.exit == PMUD_EXIT_NONE ? "--under" : "--until");
    }
    return Fail(
        "the kernel refuses a probe on the exit at offset {:#x} of {}. Leave out -r, or use "
        "--uretprobe.",
        exit.offset, plan_.PathOf(exit.file));
  }

  void WarnOfSideEffects() {
    const Instrumentation& instrumentation = plan_.instrumentation;
    if (!instrumentation.targets.empty() && tracer_->placement().traps_everyone()) {
      const char* cause = instrumentation.settings.follow ? "with --follow"
                                                          : "as a target's main thread has exited";
      host_.AddNotice(fmt::format(
          "{}, other processes that run this code pay the trap too. They are not recorded.",
          cause));
    }
    if (HasUretprobes(instrumentation) && UretprobesTripSeccomp()) {
      host_.AddNotice(
          "on this kernel a uretprobe kills a process that has a seccomp filter. No target has one "
          "now, but one that installs a filter will die, and so may its children.");
    }
  }

  Task<Result<>> Repair() {
    Result<Repairs> repairs;
    const std::function<void()> repair = [&] { repairs = tracer_->placement().Repair(); };
    co_await workers_.Run(repair);
    if (!repairs.ok()) co_return repairs.error();
    NoteRepairs(*repairs);
    workers_.RunLater(std::move(repairs->clean_up));
    has_probes_ = repairs->has_probes_left;
    co_return Ok{};
  }

  void NoteRepairs(const Repairs& repairs) {
    notices_.NoteRepairs(repairs);
    if (repairs.missed_hits() || !paused_files_.empty()) host_.NoteGap();
    if (!repairs.paused_files.empty()) last_paused_ns_ = NowNs();
    paused_files_.insert(repairs.paused_files.begin(), repairs.paused_files.end());
    for (const int file : repairs.resumed_files) paused_files_.erase(file);
    for (const int file : repairs.overwritten_files) paused_files_.erase(file);
    host_.SetPaused(*this, !paused_files_.empty());
  }

  bool awaits_children() const {
    return plan_.instrumentation.rights.is_confined() && plan_.instrumentation.settings.follow;
  }
  bool awaits_writer() const {
    return !paused_files_.empty() && NowNs() - last_paused_ns_ < kBriefWriterNs;
  }

  const TracePlan& plan_;
  Workers& workers_;
  EngineHost& host_;

  // The background job that detaches it shares it, and may outlive the engine.
  const std::shared_ptr<UprobeTracer> tracer_;
  // Null unless the trace takes stacks.
  const std::unique_ptr<KernelRuleCache> rules_;
  // These two are set only if the trace has returns.
  std::optional<CallKeeper> calls_;
  std::optional<JumpFollower> jumps_;

  RepairNotices notices_;
  // The files whose probes are out while they are open for writing.
  std::set<int> paused_files_;
  uint64_t last_paused_ns_ = 0;

  bool has_probes_ = true;
  bool is_stopped_ = false;
  bool is_finished_ = false;
};

}  // namespace

Result<std::unique_ptr<Engine>> LoadUprobeEngine(const EngineContext& context,
                                                 Instrumentation instrumentation,
                                                 std::shared_ptr<BpfThreadMonitor> threads,
                                                 PendingRing ring,
                                                 std::shared_ptr<CodeClaims> claims) {
  if (claims) instrumentation = claims->PartForUprobes(std::move(instrumentation));
  const bool may_use_uprobe_multi = context.services.daemon_state.options.use_uprobe_multi;
  PMUD_ASSIGN(std::shared_ptr<UprobeTracer> tracer,
              UprobeTracer::Load(std::move(instrumentation), std::move(threads), std::move(ring),
                                 may_use_uprobe_multi));
  std::unique_ptr<KernelRuleCache> rules;
  if (tracer->plan().settings.max_stack > 0) {
    PMUD_ASSIGN(rules, KernelRuleCache::Open(tracer->programs()));
  }
  return std::unique_ptr<Engine>(std::make_unique<UprobeEngine>(
      context, std::move(tracer), std::move(rules), std::move(claims)));
}

}  // namespace pmud
