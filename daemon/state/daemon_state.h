// The things that the daemon has one of, and that all requests share. Only the event loop's thread
// uses them. A request reaches them through its Services (services.h).
#pragma once

#include <sys/types.h>

#include <compare>
#include <memory>
#include <set>

#include "daemon/async/task.h"
#include "daemon/async/workers.h"
#include "daemon/state/daemon_options.h"
#include "daemon/state/session_table.h"
#include "daemon/symbols/symbolizer_pool.h"

namespace pmud {

class EngineFactory;

struct ClientProcess {
  uid_t uid = 0;
  pid_t pid = 0;

  auto operator<=>(const ClientProcess&) const = default;
};

struct DaemonState {
  DaemonState(Executor own_executor, DaemonOptions own_options)
      : executor(std::move(own_executor)), options(own_options) {}

  const Executor executor;
  const DaemonOptions options;
  SymbolizerPool symbolizers{executor};
  Workers workers;
  // Confined callers get threads of their own, made on first use. However long they keep the kernel
  // waiting, root's sessions do not queue behind them.
  std::unique_ptr<Workers> confined_workers;
  SessionTable sessions;
  std::multiset<ClientProcess> clients;  // Has an entry for each open connection.
  // Makes each session's engines: see daemon/engine/engine_factory.h. Planning does not need it.
  std::shared_ptr<EngineFactory> engines;
};

}  // namespace pmud
