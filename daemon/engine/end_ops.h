// Runs, in the daemon, the ops that belong to the end of a call. It is needed where no hit ends the
// call in the target, as for one that never returns, and for a pair of --key.
#pragma once

#include <span>

#include "daemon/engine/events.h"

namespace pmud {

// Updates `values`, which has room for `kept_registers`, and returns whether the call passes the
// filter. Whatever would read the target is unknown, because the memory may be gone.
bool RunEndOps(std::span<const pmud_op> ops, const HitHeader& entry, const CallEnd& end,
               uint32_t kept_registers, pmud_values& values);

}  // namespace pmud
