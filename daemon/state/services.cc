#include "daemon/state/services.h"

#include <unistd.h>

namespace pmud {
namespace {

Workers& WorkersFor(DaemonState& daemon_state, const Rights& rights) {
  if (!rights.is_confined()) return daemon_state.workers;
  if (!daemon_state.confined_workers) daemon_state.confined_workers = std::make_unique<Workers>();
  return *daemon_state.confined_workers;
}

}  // namespace

Services::Services(DaemonState& state, Rights own_rights, Quota own_quota,
                   std::shared_ptr<SymbolizerProcess> given_symbolizer)
    : daemon_state(state),
      rights(std::move(own_rights)),
      quota(std::move(own_quota)),
      symbolizer(state.symbolizers, rights, std::move(given_symbolizer)),
      workers(WorkersFor(state, rights)) {}

std::vector<pid_t> Services::OwnProcesses() const {
  std::vector<pid_t> pids = SymbolizerProcess::Running();
  pids.push_back(getpid());
  for (const ClientProcess& client : daemon_state.clients) {
    // A client outside the daemon's pid namespace has the pid 0.
    if (client.uid == rights.caller().uid && client.pid != 0) pids.push_back(client.pid);
  }
  return pids;
}

}  // namespace pmud
