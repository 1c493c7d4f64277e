// What one request may use: the caller's rights and quota, a symbolizer, and worker threads. The
// server makes one for each request, and passes it to planning and then to the session.
#pragma once

#include <memory>
#include <vector>

#include "daemon/access/quotas.h"
#include "daemon/access/rights.h"
#include "daemon/async/workers.h"
#include "daemon/state/daemon_state.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class Services {
 public:
  // The symbolizer comes from the daemon's pool, unless one is given.
  Services(DaemonState& state, Rights own_rights, Quota own_quota = {},
           std::shared_ptr<SymbolizerProcess> given_symbolizer = nullptr);

  // Returns the processes that a trace must ignore, because handling their hits would cause more
  // hits, without end: the daemon, its symbolizers and the caller's own clients. Other users'
  // clients are traced, or anyone could hide by connecting.
  std::vector<pid_t> OwnProcesses() const;

  DaemonState& daemon_state;
  const Rights rights;
  const Quota quota;
  SymbolizerClient symbolizer;
  Workers& workers;
};

}  // namespace pmud
