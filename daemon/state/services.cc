#include "daemon/state/services.h"

#include <unistd.h>

namespace pmud {
namespace {

Workers& WorkersFor(Commons& commons, const Rights& rights) {
  if (!rights.is_confined()) return commons.workers;
  if (!commons.member_workers) commons.member_workers = std::make_unique<Workers>();
  return *commons.member_workers;
}

}  // namespace

Services::Services(Commons& all, Rights own_rights, Quota own_quota,
                   std::shared_ptr<SymbolizerProcess> given)
    : commons(all),
      rights(std::move(own_rights)),
      quota(std::move(own_quota)),
      symbolizer(all.symbolizers, rights, std::move(given)),
      workers(WorkersFor(all, rights)) {}

std::vector<pid_t> Services::OwnProcesses() const {
  std::vector<pid_t> pids = SymbolizerProcess::Running();
  pids.push_back(getpid());
  for (const auto& [uid, pid] : commons.clients) {
    if (uid == rights.caller().uid) pids.push_back(pid);
  }
  std::erase(pids, 0);
  return pids;
}

}  // namespace pmud
