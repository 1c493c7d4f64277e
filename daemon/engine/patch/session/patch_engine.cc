#include "daemon/engine/patch/session/patch_engine.h"

#include "common/text.h"
#include "daemon/engine/patch/control/patcher.h"
#include "daemon/engine/patch/session/record_reader.h"

namespace pmud {
namespace {

class PatchEngine final : public Engine {
 public:
  PatchEngine(const EngineContext& context, PatchChoice::Refusals refusals,
              std::shared_ptr<CodeClaims> claims, std::unique_ptr<Patcher> patcher, TscClock clock)
      : plan_(context.plan),
        services_(context.services),
        host_(context.host),
        refusals_(std::move(refusals)),
        claims_(std::move(claims)),
        patcher_(std::move(patcher)),
        reader_(plan_.instrumentation, *patcher_, std::move(clock)) {}

  pb::Engine kind() const override { return pb::ENGINE_PATCH; }

  Task<Result<std::vector<Declined>>> Attach(std::span<const Job> jobs) override {
    std::vector<Declined> declined;
    for (const Job& job : jobs) {
      if (refusals_.contains(job.probe))
        declined.push_back({job, fmt::format("{} cannot be patched", plan_.ProbeName(job.probe))});
    }
    co_return declined;
  }

  Result<> Start() override {
    patcher_->Arm();
    return Ok{};
  }

  WakeFds wake_fds() const override {
    return {.drain = patcher_->records_fd(), .maintain = patcher_->news().wake_fd()};
  }

  RuleCache* rule_cache() override { return nullptr; }

  bool Drain(EventSink& sink) override { return reader_.Drain(sink); }

  Task<Totals> Flush() override {
    Totals totals;
    const std::function<void()> read = [&] { totals = patcher_->ReadTotals(); };
    co_await services_.workers.Run(read);
    co_return totals;
  }

  Task<Result<Status>> Maintain() override {
    PassOnNotices();
    std::vector<JumpDestination> jumps = patcher_->news().TakeJumps();
    if (!jumps.empty() && plan_.exits) co_await Follow(std::move(jumps));
    co_return Status{};
  }

  void Stop() override { patcher_->Disarm(); }

  Task<> Finish() override {
    const std::function<void()> finish = [this] { patcher_->Finish(); };
    co_await services_.workers.Run(finish);
    PassOnNotices();
  }

 private:
  void PassOnNotices() {
    for (std::string& notice : patcher_->news().TakeNotices()) host_.AddNotice(std::move(notice));
  }

  // Hooks the exits at these destinations, all in one stop of the targets.
  Task<> Follow(std::vector<JumpDestination> jumps) {
    ExitPlanner::Plan all;
    for (JumpDestination& jump : jumps) {
      const Result<> planned = co_await PlanExits(std::move(jump), all);
      if (planned.ok()) continue;
      AddJumpNotice(fmt::format("some calls end as tail-call, because pmud cannot follow {}.",
                                planned.error().message));
    }
    if (all.targets.empty()) co_return;
    PatchChooser chooser(plan_, services_, *claims_);
    const PatchChoice choice = co_await chooser.ChooseForJumps(all);
    const std::function<void()> patch = [&] { patcher_->AddPatches(choice.sets); };
    co_await services_.workers.Run(patch);

    size_t followed = 0;
    for (const std::shared_ptr<const PatchSet>& set : choice.sets) followed += set->followed.size();
    if (followed < all.targets.size()) {
      AddJumpNotice(fmt::format(
          "some calls end as tail-call, because not all the exits of {} can be patched.",
          Several(all.followed)));
    } else if (!all.followed.empty()) {
      AddJumpNotice(fmt::format(
          "now following tail jumps to {}. Calls that jumped there earlier ended as tail-call.",
          Several(all.followed)));
    }
  }

  Task<Result<>> PlanExits(JumpDestination jump, ExitPlanner::Plan& all) {
    PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file,
                   CodeFile::Adopt(std::move(jump.file), jump.path));
    PMUD_CO_ASSIGN(const ExitPlanner::Plan plan, co_await plan_.exits->PlanJump(file, jump.offset));
    all.sites.insert(all.sites.end(), plan.sites.begin(), plan.sites.end());
    all.targets.insert(all.targets.end(), plan.targets.begin(), plan.targets.end());
    all.followed.insert(all.followed.end(), plan.followed.begin(), plan.followed.end());
    co_return Ok{};
  }

  void AddJumpNotice(std::string notice) {
    constexpr int kMaxNotices = 20;
    if (jump_notices_ == kMaxNotices) return;
    ++jump_notices_;
    host_.AddNotice(std::move(notice));
  }

  const TracePlan& plan_;
  Services& services_;
  EngineHost& host_;
  const PatchChoice::Refusals refusals_;
  const std::shared_ptr<CodeClaims> claims_;
  const std::unique_ptr<Patcher> patcher_;
  RecordReader reader_;
  int jump_notices_ = 0;
};

}  // namespace

Task<Result<std::unique_ptr<Engine>>> StartPatchEngine(EngineContext context,
                                                       const PatchChoice& choice,
                                                       std::shared_ptr<CodeClaims> claims) {
  const Instrumentation& plan = context.plan.instrumentation;
  std::optional<TscClock> clock;
  Result<std::unique_ptr<Patcher>> patcher;
  const std::function<void()> attach = [&] {
    clock.emplace();
    const AgentLayout layout(plan.settings, plan.CountProbes(), plan.jump_targets.size(),
                             clock->ns_per_tick());
    patcher = Patcher::Attach({layout, choice.sets, plan.settings, plan.targets, plan.ignored});
  };
  co_await context.services.workers.Run(attach);
  if (!patcher.ok()) co_return patcher.error();
  co_return std::unique_ptr<Engine>(std::make_unique<PatchEngine>(
      context, choice.refusals, std::move(claims), *std::move(patcher), *std::move(clock)));
}

}  // namespace pmud
