#include "daemon/engine/patch/session/exit_patcher.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/text.h"

namespace pmud {
namespace {

// Every call of such a function pays for its hooks, so a trace of a few functions follows none.
constexpr uint32_t kLikelyDestinationsPerProbe = 2;

void Append(const ExitPlanner::Plan& part, ExitPlanner::Plan& all) {
  all.sites.insert(all.sites.end(), part.sites.begin(), part.sites.end());
  all.targets.insert(all.targets.end(), part.targets.begin(), part.targets.end());
  all.followed.insert(all.followed.end(), part.followed.begin(), part.followed.end());
}

bool IsJumpThroughPointer(const ProbeSite& site) {
  return site.action.exit == PMUD_EXIT_JUMP && !site.target && site.action.import_is_followed == 0;
}

// Returns the number of probes in each file that has such a jump.
std::map<int, uint32_t> ProbesOfFilesWithPointerJumps(const Instrumentation& plan) {
  std::map<int, uint32_t> probes;
  for (const ProbeSite& site : plan.sites) {
    if (IsJumpThroughPointer(site)) probes.try_emplace(site.file);
  }
  for (const ProbeSite& site : plan.sites) {
    if (site.action.is_entry != 0 && probes.contains(site.file)) ++probes[site.file];
  }
  return probes;
}

}  // namespace

Task<> ExitPatcher::FollowLikelyJumps() {
  const TracePlan& plan = context_.plan;
  const std::map<int, uint32_t> probes_by_file =
      ProbesOfFilesWithPointerJumps(plan.instrumentation);
  ExitPlanner::Plan all;
  for (const auto& file_and_probes : probes_by_file) {
    const uint32_t limit = file_and_probes.second * kLikelyDestinationsPerProbe;
    if (limit == 0) continue;
    const ExitPlanner::Plan part =
        co_await plan.exits->PlanPointedTo(plan.FileOf(file_and_probes.first), limit);
    Append(part, all);
  }
  if (!all.targets.empty()) co_await Patch(all);
}

Task<> ExitPatcher::FollowSeenJumps() {
  std::vector<JumpDestination> jumps = patcher_.news().TakeJumps();
  ExitPlanner::Plan all;
  for (JumpDestination& jump : jumps) {
    const Result<> planned = co_await PlanExits(std::move(jump), all);
    if (planned.ok()) continue;
    AddNotice(fmt::format("some calls end as tail-call, because pmud cannot follow {}.",
                          planned.error().message));
  }
  if (all.targets.empty()) co_return;
  const bool follows_all = co_await Patch(all);
  if (all.followed.empty()) co_return;
  if (follows_all) {
    AddNotice(fmt::format(
        "now following tail jumps to {}. Calls that jumped there earlier ended as tail-call.",
        Several(all.followed)));
  } else {
    AddNotice(
        fmt::format("some calls end as tail-call, because not all the exits of {} can be patched.",
                    Several(all.followed)));
  }
}

Task<Result<>> ExitPatcher::PlanExits(JumpDestination jump, ExitPlanner::Plan& all) {
  // The patcher has opened the file as root.
  PMUD_CO_TRY(context_.services.rights.As([&]() -> Result<> {
    if (faccessat(jump.file.get(), "", R_OK, AT_EMPTY_PATH | AT_EACCESS) == 0) return Ok{};
    return Fail("a jump into {}, which you may not read", jump.path);
  }));
  PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file,
                 CodeFile::Adopt(std::move(jump.file), jump.path));
  PMUD_CO_ASSIGN(const ExitPlanner::Plan part,
                 co_await context_.plan.exits->PlanJump(file, jump.offset));
  Append(part, all);
  co_return Ok{};
}

Task<bool> ExitPatcher::Patch(const ExitPlanner::Plan& plan) {
  PatchChooser chooser(context_.plan, context_.services, claims_);
  const PatchChoice choice = co_await chooser.ChooseForJumps(plan);
  const std::function<void()> patch = [&] { patcher_.AddPatches(choice.sets); };
  co_await context_.services.workers.Run(patch);
  size_t followed = 0;
  for (const std::shared_ptr<const PatchSet>& set : choice.sets) followed += set->followed.size();
  co_return followed == plan.targets.size();
}

void ExitPatcher::AddNotice(std::string notice) {
  constexpr int kMaxNotices = 20;
  if (notices_ == kMaxNotices) return;
  ++notices_;
  context_.host.AddNotice(std::move(notice));
  if (notices_ == kMaxNotices)
    context_.host.AddNotice("further notices about tail jumps are left out.");
}

}  // namespace pmud
