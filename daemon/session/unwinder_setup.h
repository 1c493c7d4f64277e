// Gets an Unwinder ready before a trace's first hit. A hot probe copies stacks quickly until their
// rules are known, so the files that they will pass through are read in advance.
#pragma once

#include <memory>

#include "daemon/plan/trace_plan.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/state/services.h"

namespace pmud {

// The plan must take stacks.
Task<Result<std::unique_ptr<Unwinder>>> SetUpUnwinder(const TracePlan& plan, Services& services);

}  // namespace pmud
