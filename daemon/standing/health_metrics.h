// The metrics that describe the daemon itself: its clients, its sessions and its use of the
// machine.
#pragma once

#include <cstdint>

#include "daemon/standing/exposition.h"
#include "daemon/state/daemon_state.h"

namespace pmud {

// The numbers that only the server knows.
struct Health {
  uint64_t connections = 0;
  uint64_t refusals = 0;
  bool is_config_current = true;  // False if the last reload failed.
};

void WriteHealthMetrics(const Health& health, const DaemonState& daemon_state,
                        uint64_t start_wall_ns, Exposition& out);

}  // namespace pmud
