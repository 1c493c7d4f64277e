#include "daemon/session/services.h"

#include <unistd.h>

namespace pmud {
namespace {

std::shared_ptr<SymbolizerClient> SymbolizerFor(Commons& commons, const Rights& rights,
                                                const std::string& purpose) {
  std::shared_ptr<SymbolizerClient>& symbolizer = commons.symbolizers[rights.Key() + purpose];
  if (!symbolizer) symbolizer = std::make_shared<SymbolizerClient>(commons.executor, rights);
  return symbolizer;
}

Workers& WorkersFor(Commons& commons, const Rights& rights) {
  if (!rights.is_confined()) return commons.workers;
  if (!commons.member_workers) commons.member_workers = std::make_unique<Workers>();
  return *commons.member_workers;
}

}  // namespace

void Commons::StopIdleSymbolizers(uint64_t idle_ns) {
  std::erase_if(symbolizers, [idle_ns](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    entry.second->StopIfUnusedFor(idle_ns);
    return entry.second->pid() == 0;
  });
}

Services::Services(Commons& all, Rights own_rights, Quota own_quota, const std::string& purpose)
    : symbolizer_(SymbolizerFor(all, own_rights, purpose)),
      commons(all),
      rights(std::move(own_rights)),
      quota(std::move(own_quota)),
      symbolizer(*symbolizer_),
      workers(WorkersFor(all, rights)) {}

std::vector<pid_t> Services::OwnProcesses() const {
  std::vector<pid_t> pids{getpid()};
  for (const auto& [uid, pid] : commons.clients) {
    if (uid == rights.caller().uid) pids.push_back(pid);
  }
  for (const auto& [key, other] : commons.symbolizers) pids.push_back(other->pid());
  std::erase(pids, 0);
  return pids;
}

}  // namespace pmud
