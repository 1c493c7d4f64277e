// The daemon's trials of the patch engine on itself. Both block.
#pragma once

#include "common/result.h"
#include "daemon/engine/gate.h"
#include "proto/trace.pb.h"

namespace pmud {

// Runs the agent in the daemon, on a function that only returns. All of its time is the hooks' own.
// `gate` is null if there are no counters.
Result<pb::HookCosts> TimeEmptyFunction(const std::vector<CounterEvent>& counters, Gate* gate);

// Starts a child, and makes it map some memory.
Result<> TryInjectingIntoChild();

}  // namespace pmud
