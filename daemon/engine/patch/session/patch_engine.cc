#include "daemon/engine/patch/session/patch_engine.h"

#include "daemon/engine/patch/control/patcher.h"
#include "daemon/engine/patch/session/exit_patcher.h"
#include "daemon/engine/patch/session/record_reader.h"
#include "daemon/engine/patch/session/room_maker.h"

namespace pmud {
namespace {

class PatchEngine final : public Engine {
 public:
  PatchEngine(const EngineContext& context, PatchChoice::Refusals refusals,
              std::shared_ptr<CodeClaims> claims, std::unique_ptr<Patcher> patcher, TscClock clock,
              Neighbours neighbours)
      : plan_(context.plan),
        services_(context.services),
        host_(context.host),
        refusals_(std::move(refusals)),
        claims_(std::move(claims)),
        patcher_(std::move(patcher)),
        reader_(plan_.instrumentation, patcher_->layout(), patcher_->records(), patcher_->gate(),
                std::move(clock)),
        exits_(context, *claims_, *patcher_),
        inbox_(std::move(neighbours.inbox)),
        room_(context, claims_, *patcher_, std::move(neighbours.load_uprobes)) {}

  pb::Engine kind() const override { return pb::ENGINE_PATCH; }

  Task<Result<std::vector<Declined>>> Attach(std::span<const uint32_t> probes) override {
    std::vector<Declined> declined;
    for (const uint32_t probe : probes) {
      if (refusals_.contains(probe))
        declined.push_back({probe, fmt::format("{} cannot be patched", plan_.ProbeName(probe))});
    }
    if (plan_.exits) co_await exits_.FollowLikelyJumps();
    co_return declined;
  }

  Result<> Start() override {
    if (patcher_->gate() != nullptr) patcher_->gate()->StartCounting();
    patcher_->Arm();
    return Ok{};
  }

  WakeFds wake_fds() const override {
    return {.drain = patcher_->records().wake_fd(), .maintain = patcher_->news().wake_fd()};
  }

  RuleCache* rule_cache() override { return &patcher_->rules(); }

  bool Drain(EventSink& sink) override {
    // The reader takes a batch only when it has delivered all of the one before.
    RecordQueue& queue = patcher_->records();
    if (queue.taken() > next_mark_.batches) {
      drained_up_to_ns_ = next_mark_.collected_ns;
      next_mark_ = {patcher_->collected_up_to_ns(), queue.CountPushed()};
    }
    return reader_.Drain(sink);
  }

  uint64_t drained_up_to_ns() const override { return drained_up_to_ns_; }

  uint64_t gathered_up_to_ns() const override { return patcher_->collected_up_to_ns(); }

  Task<Totals> Flush() override {
    Totals totals;
    const std::function<void()> read = [&] { totals = patcher_->ReadTotals(); };
    co_await services_.workers.Run(read);
    co_return totals;
  }

  Task<Result<Status>> Maintain() override {
    PassOnNotices();
    if (plan_.exits) co_await exits_.FollowSeenJumps();
    const RoomInbox requests = std::exchange(*inbox_, {});
    for (const std::shared_ptr<const RoomRequest>& request : requests)
      PMUD_CO_TRY(co_await room_.Grant(*request));
    co_return Status{};
  }

  void Stop() override { patcher_->Disarm(); }

  Task<> Finish() override {
    const std::function<void()> finish = [this] { patcher_->Finish(); };
    co_await services_.workers.Run(finish);
    inbox_.reset();
    PassOnNotices();
  }

 private:
  // The records from before that time are all among the first so many batches.
  struct Mark {
    uint64_t collected_ns = 0;
    uint64_t batches = 0;
  };

  void PassOnNotices() {
    for (std::string& notice : patcher_->news().TakeNotices()) host_.AddNotice(std::move(notice));
  }

  const TracePlan& plan_;
  Services& services_;
  EngineHost& host_;
  const PatchChoice::Refusals refusals_;
  const std::shared_ptr<CodeClaims> claims_;
  const std::unique_ptr<Patcher> patcher_;
  RecordReader reader_;
  Mark next_mark_;
  uint64_t drained_up_to_ns_ = 0;
  ExitPatcher exits_;
  // It is null once the patches are off.
  std::shared_ptr<RoomInbox> inbox_;
  RoomMaker room_;
};

std::vector<MarkerSemaphore> SemaphoresOf(const TracePlan& plan, const PatchChoice& choice) {
  std::set<MarkerSemaphore> semaphores;
  for (const std::shared_ptr<const PatchSet>& set : choice.sets) {
    const std::set<uint64_t> hooked(set->hook_offsets.begin(), set->hook_offsets.end());
    for (const ProbeSite& site : plan.instrumentation.sites) {
      const uint64_t offset = site.offset - site.action.moved_by;
      if (site.semaphore != 0 && site.file == set->file->fd() && hooked.contains(offset))
        semaphores.insert({set->file, site.semaphore});
    }
  }
  return {semaphores.begin(), semaphores.end()};
}

}  // namespace

Task<Result<std::unique_ptr<Engine>>> StartPatchEngine(EngineContext context,
                                                       const PatchChoice& choice,
                                                       std::shared_ptr<CodeClaims> claims,
                                                       Neighbours neighbours) {
  const Instrumentation& plan = context.plan.instrumentation;
  const std::vector<MarkerSemaphore> semaphores = SemaphoresOf(context.plan, choice);
  if (semaphores.size() > PMUD_AGENT_MAX_SEMAPHORES)
    co_return Fail("patches raise at most {} semaphores of markers", PMUD_AGENT_MAX_SEMAPHORES);
  std::shared_ptr<Gate> gate;
  if (NeedsGate(plan)) {
    PMUD_CO_ASSIGN(gate, co_await neighbours.open_gate());
  }
  std::optional<TscClock> clock;
  Result<std::unique_ptr<Patcher>> patcher;
  const std::function<void()> attach = [&] {
    clock.emplace();
    patcher = Patcher::Attach({AgentLayout(plan, clock->ns_per_tick()), choice.sets, semaphores,
                               std::move(gate), plan.settings, plan.targets, plan.ignored,
                               plan.rights, plan.probe_budget, plan.table_budget});
  };
  co_await context.services.workers.Run(attach);
  if (!patcher.ok()) co_return patcher.error();
  co_return std::unique_ptr<Engine>(
      std::make_unique<PatchEngine>(context, choice.refusals, std::move(claims),
                                    *std::move(patcher), *std::move(clock), std::move(neighbours)));
}

}  // namespace pmud
