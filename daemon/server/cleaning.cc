#include "daemon/server/cleaning.h"

#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/log/log.h"

namespace pmud {
namespace {

Result<pid_t> PidOfTarget(const pb::Target& target, const PassedFiles& passed) {
  PMUD_ASSIGN(const Fd pidfd, passed.Descriptor(target.descriptor()));
  return PidOfPidfd(pidfd.get());
}

Result<> CheckMayClean(pid_t pid, const Rights& rights) {
  PMUD_TRY(rights.MayTrace(pid));
  if (rights.is_confined() && IsUnderSeccomp(pid))
    return Fail("process {} has a seccomp filter, which only root may pass. Use sudo.", pid);
  return Ok{};
}

// Returns how many patches each process had.
Task<std::vector<Result<uint64_t>>> CleanProcesses(std::vector<pid_t> pids, Services& services) {
  std::vector<Result<uint64_t>> outcomes;
  if (pids.empty()) co_return outcomes;
  const std::function<void()> clean = [&] {
    for (const pid_t pid : pids) outcomes.push_back(services.daemon_state.engines->Clean(pid));
  };
  co_await services.workers.Run(clean);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (!outcomes[i].ok() || *outcomes[i] == 0) continue;
    Log(fmt::format("audit: cleaned target={} patches={} for uid={}", pids[i], *outcomes[i],
                    services.rights.caller().uid));
  }
  co_return outcomes;
}

}  // namespace

Task<Result<>> AnswerClean(const pb::CleanRequest& request, PassedFiles& passed, Services& services,
                           AsyncChannel& client) {
  if (static_cast<size_t>(request.targets_size()) > kMaxTargets)
    co_return Fail("the limit is {} processes. Name fewer.", WithCommas(kMaxTargets));
  std::vector<pid_t> pids;
  for (const pb::Target& target : request.targets()) {
    PMUD_CO_ASSIGN(const pid_t pid, PidOfTarget(target, passed));
    PMUD_CO_TRY(CheckMayClean(pid, services.rights));
    pids.push_back(pid);
  }

  const std::vector<Result<uint64_t>> outcomes = co_await CleanProcesses(pids, services);
  pb::Reply reply;
  pb::Cleaned& cleaned = *reply.mutable_cleaned();
  for (const Result<uint64_t>& patches : outcomes) {
    pb::Cleaned::Process& process = *cleaned.add_processes();
    if (patches.ok()) {
      process.set_patches(*patches);
    } else {
      process.set_error(patches.error().message);
    }
  }
  co_return co_await client.Send(reply);
}

// Failures are not reported here. Planning refuses a bad target, and code that is still patched.
Task<std::vector<std::string>> CleanBeforeTrace(const pb::TraceRequest& request,
                                                PassedFiles& passed, Services& services) {
  std::vector<std::string> notices;
  if (static_cast<size_t>(request.targets_size()) > kMaxTargets) co_return notices;
  std::vector<pid_t> pids;
  for (const pb::Target& target : request.targets()) {
    const Result<pid_t> pid = PidOfTarget(target, passed);
    if (pid.ok() && !target.from_exec()) pids.push_back(*pid);
  }
  if (request.follow() && !pids.empty()) {
    const std::vector<pid_t> descendants = ListDescendants(pids);
    pids.insert(pids.end(), descendants.begin(), descendants.end());
  }
  std::erase_if(pids, [&](pid_t pid) { return !CheckMayClean(pid, services.rights).ok(); });

  const std::vector<Result<uint64_t>> outcomes = co_await CleanProcesses(pids, services);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (!outcomes[i].ok() || *outcomes[i] == 0) continue;
    notices.push_back(
        fmt::format("took off the patches that a killed pmud had left in process {}.", pids[i]));
  }
  co_return notices;
}

}  // namespace pmud
