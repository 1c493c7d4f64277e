#include "daemon/plan/target_plan.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/limits.h"
#include "common/os/cgroups.h"
#include "common/os/process.h"

namespace pmud {
namespace {

Result<> PlanProcesses(const pb::TraceRequest& request, const PassedFiles& passed,
                       const Services& services, TracePlan& plan) {
  Instrumentation& instrumentation = plan.instrumentation;
  std::set<pid_t> seen;
  for (const pb::Target& target : request.targets()) {
    PMUD_ASSIGN(Fd pidfd, passed.Descriptor(target.descriptor()));
    PMUD_ASSIGN(const pid_t pid, PidOfPidfd(pidfd.get()));
    PMUD_TRY(services.rights.MayTrace(pid));
    if (pid == getpid() || std::ranges::count(SymbolizerProcess::Running(), pid) > 0)
      return Fail("process {} is pmud, which cannot trace itself. Use a second pmud.", pid);
    const bool is_new = seen.insert(pid).second;
    if (!is_new) continue;
    instrumentation.targets.push_back({pid, target.from_exec()});
    plan.pidfds.push_back(std::move(pidfd));
    if (target.name().empty()) continue;
    pb::Thread& named = *plan.header.add_targets();
    named.set_pid(pid);
    named.set_comm(target.name().substr(0, kMaxNameBytes));
  }
  return Ok{};
}

Result<> PlanCgroups(const pb::TraceRequest& request, const PassedFiles& passed, TracePlan& plan) {
  Instrumentation& instrumentation = plan.instrumentation;
  constexpr int kMaxListedContainers = 16;
  pb::SessionInfo& listed = plan.listing.info;
  const bool has_processes = !instrumentation.targets.empty();
  if (request.has_cgroup()) {
    if (has_processes) return Fail("a trace has either a cgroup or target processes");
    if (!request.cgroups().empty()) return Fail("a trace has either a cgroup or containers");
    PMUD_ASSIGN(const Fd folder, passed.Descriptor(request.cgroup()));
    PMUD_ASSIGN(const uint64_t id, CgroupIdOf(folder.get()));
    instrumentation.cgroups.push_back(id);
    std::error_code ignored;
    listed.add_cgroups(
        std::filesystem::read_symlink(PathToDescriptor(folder.get()), ignored).native());
  }
  for (const pb::CgroupTarget& target : request.cgroups()) {
    PMUD_ASSIGN(Fd folder, passed.Descriptor(target.descriptor()));
    PMUD_ASSIGN(const uint64_t id, CgroupIdOf(folder.get()));
    const ContainerName name{target.container().substr(0, kMaxNameBytes),
                             target.pod().substr(0, kMaxNameBytes),
                             target.pod_namespace().substr(0, kMaxNameBytes)};
    plan.containers.push_back({std::move(folder), id, name});
    if (!has_processes) instrumentation.cgroups.push_back(id);
    if (listed.cgroups_size() < kMaxListedContainers) listed.add_cgroups(WholeName(name));
  }
  return Ok{};
}

}  // namespace

Result<> PlanTargets(const pb::TraceRequest& request, const PassedFiles& passed,
                     const Services& services, TracePlan& plan) {
  PMUD_TRY(PlanProcesses(request, passed, services, plan));
  PMUD_TRY(PlanCgroups(request, passed, plan));
  Instrumentation& instrumentation = plan.instrumentation;
  if (!instrumentation.cgroups.empty() && !services.rights.is_confined()) {
    plan.notices.emplace_back(
        request.has_cgroup()
            ? "with --cgroup, other processes that run this code pay the trap too. They are not "
              "recorded."
            : "other containers of the same image pay the trap too. They are not recorded.");
  }
  instrumentation.settings.follow = request.follow() && !instrumentation.targets.empty();
  if (instrumentation.finds_targets()) {
    // Following children finds most new processes sooner than a search would.
    instrumentation.settings.follow = true;
    plan.notices.emplace_back(
        "only the processes that you could ptrace are traced, which may be none.");
  }
  return Ok{};
}

}  // namespace pmud
