// What the daemon has one of, and the part of it that it lends to one caller's request.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/access/budget.h"
#include "daemon/async/task.h"
#include "daemon/state/daemon_options.h"
#include "daemon/state/session_table.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

struct DaemonState {
  DaemonState(Executor own_executor, DaemonOptions own_options)
      : executor(std::move(own_executor)), options(own_options) {}

  const Executor executor;
  const DaemonOptions options;
  SymbolizerPool symbolizers{executor};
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
  Budget tables;
  Budget counters;
};

class Services {
 public:
  // Its symbolizer comes from the pool, unless one is given.
  Services(DaemonState& all, Rights own_rights, Quota own_quota = {},
           std::shared_ptr<SymbolizerProcess> given = nullptr);

  // Their hits would cause more hits, without end: the daemon, its symbolizers and the user's own
  // clients. Other users' clients are traced, or anyone could hide by connecting.
  std::vector<pid_t> OwnProcesses() const;

  DaemonState& daemon_state;
  const Rights rights;
  const Quota quota;
  SymbolizerClient symbolizer;
  Workers& workers;
};

}  // namespace pmud
