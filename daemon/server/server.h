// The daemon's main loop. It listens on the Unix socket, starts a task for each client (see
// connection.h), keeps the standing probes in step with the config, and handles signals: SIGHUP
// reloads the config, and SIGTERM or SIGINT ends every trace in good order.
#pragma once

#include <string>

#include "common/result.h"
#include "daemon/state/daemon_options.h"

namespace pmud {

struct ServerOptions {
  // The path to listen at, unless systemd passes a socket.
  std::string socket;
  // The path of the config, or empty for none.
  std::string config;
  // Whether to reload it when its content changes.
  bool watches_config = false;
  // If not empty, this takes the place of the config's allow_group.
  std::string allow_group;
  // A private daemon serves only the client that started it, on descriptor 0, and ends with it.
  bool is_private = false;
  DaemonOptions daemon;
};

// Returns when every session has ended and every probe is gone.
Result<> Serve(const ServerOptions& options);

}  // namespace pmud
