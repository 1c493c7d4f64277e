// Accepts clients and serves each as a coroutine on one thread, until a signal says to stop.
#pragma once

#include <string>

#include "common/result.h"
#include "daemon/state/daemon_options.h"

namespace pmud {

struct ServerOptions {
  // Unless systemd passes a socket.
  std::string socket;
  // Each may be empty.
  std::string config;
  std::string allow_group;
  // For the one client that started this daemon, and is connected to descriptor 0.
  bool is_private = false;
  DaemonOptions daemon;
};

// Returns when every session has ended and every probe is gone.
Result<> Serve(const ServerOptions& options);

}  // namespace pmud
