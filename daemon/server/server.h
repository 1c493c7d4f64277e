// Accepts clients and serves each as a coroutine on one thread, until a signal says to stop.
#pragma once

#include <string>

#include "common/result.h"
#include "daemon/session/daemon_options.h"

namespace pmud {

// Both return when every session has ended and every probe is gone.
Result<> ServeSocket(const std::string& path, DaemonOptions options);

// For the one client that started this daemon, and is connected to descriptor 0.
Result<> ServeParent(DaemonOptions options);

}  // namespace pmud
