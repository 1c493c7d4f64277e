#include "daemon/state/services.h"

#include <unistd.h>

namespace pmud {
namespace {

Workers& WorkersFor(DaemonState& daemon_state, const Rights& rights) {
  if (!rights.is_confined()) return daemon_state.workers;
  if (!daemon_state.member_workers) daemon_state.member_workers = std::make_unique<Workers>();
  return *daemon_state.member_workers;
}

}  // namespace

Services::Services(DaemonState& all, Rights own_rights, Quota own_quota,
                   std::shared_ptr<SymbolizerProcess> given)
    : daemon_state(all),
      rights(std::move(own_rights)),
      quota(std::move(own_quota)),
      symbolizer(all.symbolizers, rights, std::move(given)),
      workers(WorkersFor(all, rights)) {}

std::vector<pid_t> Services::OwnProcesses() const {
  std::vector<pid_t> pids = SymbolizerProcess::Running();
  pids.push_back(getpid());
  for (const auto& [uid, pid] : daemon_state.clients) {
    if (uid == rights.caller().uid) pids.push_back(pid);
  }
  std::erase(pids, 0);
  return pids;
}

}  // namespace pmud
