// What the daemon has one of, and lends to every request.
#pragma once

#include <unistd.h>

#include <map>
#include <set>
#include <vector>

#include "daemon/session/daemon_options.h"
#include "daemon/session/symbolizer_client.h"
#include "daemon/session/task.h"

namespace pmud {

struct Services {
  Services(const Executor& own_executor, DaemonOptions own_options)
      : executor(own_executor), options(own_options), symbolizer(own_executor) {}

  // Their hits would cause more hits, without end: the daemon, the symbolizer and every client.
  std::vector<pid_t> OwnProcesses() const {
    std::vector<pid_t> pids(clients.begin(), clients.end());
    pids.push_back(getpid());
    pids.push_back(symbolizer.pid());
    std::erase(pids, 0);
    return pids;
  }

  const Executor executor;
  const DaemonOptions options;
  SymbolizerClient symbolizer;
  Workers workers;
  std::multiset<pid_t> clients;
  std::map<std::string, pb::Returns> costs;  // what CostOfProbes has measured
};

}  // namespace pmud
