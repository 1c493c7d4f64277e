// The daemon's trials of the patch engine on itself. Both block.
#pragma once

#include <cstdint>

#include "common/result.h"

namespace pmud {

// Runs the agent in the daemon, and returns the median duration that it gives a function which only
// returns. All of that is the hooks' own.
Result<uint64_t> TimeEmptyFunction();

// Starts a child, and makes it map some memory.
Result<> TryInjectingIntoChild();

}  // namespace pmud
