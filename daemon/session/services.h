// What the daemon has one of, and the part of it that it lends to one caller's request.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/capture/budget.h"
#include "daemon/session/daemon_options.h"
#include "daemon/session/session_table.h"
#include "daemon/session/symbolizer_client.h"
#include "daemon/session/task.h"

namespace pmud {

struct Commons {
  Commons(Executor own_executor, DaemonOptions own_options)
      : executor(std::move(own_executor)), options(own_options) {}

  // Ends those that no request has used for long.
  void StopIdleSymbolizers(uint64_t idle_ns);

  const Executor executor;
  const DaemonOptions options;
  // Users share none, so nothing that one has read, or been subverted by, reaches another.
  std::map<std::string, std::shared_ptr<SymbolizerClient>> symbolizers;
  Workers workers;
  // However long members keep the kernel waiting, root's sessions do not queue behind them.
  std::unique_ptr<Workers> member_workers;
  SessionTable sessions;
  std::multiset<std::pair<uid_t, pid_t>> clients;
  std::map<std::string, pb::Returns> costs;  // what CostOfProbes has measured
};

struct Quota {
  Budget connections;
  Budget sessions;
  Budget probes;
  Budget memory;
};

class Services {
 public:
  // Callers with the same rights share a symbolizer, unless `purpose` differs.
  Services(Commons& all, Rights own_rights, Quota own_quota = {}, const std::string& purpose = "");

  // Their hits would cause more hits, without end: the daemon, its symbolizers and the user's own
  // clients. Other users' clients are traced, or anyone could hide by connecting.
  std::vector<pid_t> OwnProcesses() const;

 private:
  std::shared_ptr<SymbolizerClient> symbolizer_;

 public:
  Commons& commons;
  const Rights rights;
  const Quota quota;
  SymbolizerClient& symbolizer;
  Workers& workers;
};

}  // namespace pmud
