#include "daemon/engine/patch/patching.h"
#include "common/probe_names.h"
#include "common/quantities.h"
#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/choice/obstacles.h"
#include "daemon/engine/patch/choice/patch_chooser.h"
#include "daemon/engine/patch/control/detaching.h"
#include "daemon/engine/patch/session/hook_cost.h"
#include "daemon/engine/patch/session/patch_engine.h"

namespace pmud {
namespace {

void NoteUprobes(const TracePlan& plan, const PatchChoice& choice, EngineHost& host) {
  std::set<std::string> names;
  std::set<std::string> reasons;
  for (const auto& [probe, reason] : choice.refusals) {
    names.insert(plan.ProbeName(probe));
    reasons.insert(reason);
  }
  if (!names.empty()) {
    const std::string why = reasons.size() == 1
                                ? fmt::format(": {}.", *reasons.begin())
                                : ". pmuclient explain, with the same options, says why.";
    host.AddNotice(fmt::format("--fast uses uprobes for {}{}",
                               SeveralProbes({names.begin(), names.end()}), why));
  }
  if (choice.has_unfollowed_jumps) {
    host.AddNotice(
        "a call that jumps between a patched function and one that cannot be patched ends as "
        "tail-call.");
  }
}

Task<Result<PatchedPart>> TryPatching(EngineContext context, Neighbours neighbours) {
  PMUD_CO_TRY(CheckTraceCanBePatched(context.plan, Purpose::kTrace));
  PatchedPart part{.claims = std::make_shared<CodeClaims>()};
  PatchChooser chooser(context.plan, context.services, *part.claims);
  PMUD_CO_ASSIGN(const PatchChoice choice, co_await chooser.ChooseForPlan());
  if (choice.refusals.size() == context.plan.probes.size()) {
    part.claims.reset();
  } else {
    PMUD_CO_ASSIGN(part.engine,
                   co_await StartPatchEngine(context, choice, part.claims, neighbours));
  }
  NoteUprobes(context.plan, choice, context.host);
  co_return part;
}

// Returns why each probe that cannot be patched cannot.
Task<Result<PatchChoice::Refusals>> FindRefusals(const TracePlan& plan, Services& services) {
  PMUD_CO_TRY(CheckTraceCanBePatched(plan, Purpose::kExplain));
  CodeClaims claims;
  PatchChooser chooser(plan, services, claims);
  PMUD_CO_ASSIGN(PatchChoice choice, co_await chooser.ChooseForPlan());
  co_return std::move(choice.refusals);
}

}  // namespace

Task<PatchedPart> PatchWhatCanBe(EngineContext context, Neighbours neighbours) {
  Result<PatchedPart> part = co_await TryPatching(context, neighbours);
  if (part.ok()) co_return *std::move(part);
  context.host.AddNotice(fmt::format("--fast uses uprobes here: {}.", part.error().message));
  co_return PatchedPart();
}

Task<> ExplainPatching(TracePlan& plan, Services& services) {
  const Result<PatchChoice::Refusals> refusals = co_await FindRefusals(plan, services);
  for (uint32_t probe = 0; probe < plan.explanations.size(); ++probe) {
    pb::ExplainedProbe& explained = plan.explanations[probe];
    const bool is_patched = refusals.ok() && !refusals->contains(probe);
    explained.set_engine(is_patched ? pb::ENGINE_PATCH : pb::ENGINE_UPROBE);
    if (is_patched) continue;
    explained.set_why_not_patched(refusals.ok() ? refusals->at(probe) : refusals.error().message);
  }
}

Result<uint64_t> RemoveLeftPatches(pid_t pid) { return CleanProcess(pid); }

Result<pb::HookCosts> MeasureHookCosts(const std::vector<CounterEvent>& counters, Gate* gate) {
  PMUD_TRY(CheckMachineCanRunAgent());
  return TimeEmptyFunction(counters, gate);
}

Result<std::string> CheckPatching() {
  Result<pb::HookCosts> costs = MeasureHookCosts();
  if (const Result<> injected = TryInjectingIntoChild(); !injected.ok()) costs = injected.error();
  if (!costs.ok()) return Fail("it uses uprobes here: {}.", costs.error().message);
  return fmt::format("stopped a process with ptrace, and timed a call; the hooks add {} to it",
                     FormatDuration(2 * costs->further_ns()));
}

}  // namespace pmud
