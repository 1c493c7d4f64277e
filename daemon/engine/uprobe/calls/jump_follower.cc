#include "daemon/engine/uprobe/calls/jump_follower.h"

#include <algorithm>
#include <utility>

#include "common/os/process.h"
#include "common/text.h"
#include "daemon/symbols/site_vetting.h"

namespace pmud {

Task<> JumpFollower::Follow(std::vector<pmud_jump> jumps) {
  for (const pmud_jump& jump : jumps) {
    const Result<> followed = co_await FollowOne(jump);
    if (followed.ok()) continue;
    AddNotice(fmt::format("some calls end as tail-call, because pmud cannot follow {}.",
                          followed.error().message));
  }
}

// Returns nothing if the process is gone, or has other code at that address by now.
std::optional<JumpFollower::Destination> JumpFollower::FindDestination(
    const pmud_jump& jump) const {
  const auto pid = static_cast<pid_t>(jump.pid);
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  if (!mappings.ok()) return std::nullopt;
  const auto mapping = std::ranges::find_if(
      *mappings, [&](const Mapping& candidate) { return candidate.Contains(jump.address); });
  if (mapping == mappings->end()) return std::nullopt;

  Result<Fd> file = services_.rights.As([&] { return OpenMappedFile(pid, *mapping); });
  if (!file.ok()) return std::nullopt;
  const Result<FileIdentity> identity = programs_.files().Identify(file->get());
  const uint64_t offset = jump.address - mapping->start + mapping->file_offset;
  if (!identity.ok() || pmud_target_key(identity->version, offset) != jump.key) return std::nullopt;
  return Destination{*std::move(file), mapping->path, offset};
}

Task<Result<>> JumpFollower::FollowOne(pmud_jump jump) {
  std::optional<Destination> destination = FindDestination(jump);
  if (!destination) {
    // Another process may make the same jump, and the kernel should report it then.
    programs_.ForgetJumpTarget(jump.key);
    co_return Ok{};
  }
  PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file,
                 CodeFile::Adopt(std::move(destination->file), destination->path));
  PMUD_CO_ASSIGN(const ExitPlanner::Plan plan, co_await exits_.PlanJump(file, destination->offset));

  Result<> outcome = co_await VetSites(plan.sites, services_.rights);
  if (outcome.ok() && claims_) outcome = claims_->AddUprobes(plan.sites, plan.targets);
  if (outcome.ok()) {
    const std::function<void()> probe = [&] { outcome = ProbeExits(plan); };
    co_await services_.workers.Run(probe);
  }
  if (!outcome.ok()) co_return std::move(outcome).Context(Several(plan.followed));
  if (!plan.followed.empty()) {
    AddNotice(fmt::format(
        "now following tail jumps to {}. Calls that jumped there earlier ended as tail-call.",
        Several(plan.followed)));
  }
  co_return Ok{};
}

// Blocks. Calls may go on in a function only once its exits have their probes.
Result<> JumpFollower::ProbeExits(const ExitPlanner::Plan& plan) {
  PMUD_TRY(placement_.AddExits(plan.sites));
  return programs_.AddJumpTargets(plan.targets);
}

void JumpFollower::AddNotice(std::string notice) {
  constexpr int kMaxNotices = 20;
  if (notices_ == kMaxNotices) return;
  ++notices_;
  host_.AddNotice(std::move(notice));
  if (notices_ == kMaxNotices) host_.AddNotice("further notices about tail jumps are left out.");
}

}  // namespace pmud
