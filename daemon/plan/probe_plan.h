// The part of a trace's plan that comes from its SPECs: the probes, their values and their exits.
#pragma once

#include "daemon/plan/trace_plan.h"

namespace pmud {

// The rest of the plan has been made.
Task<Result<>> PlanProbes(const pb::TraceRequest& request, Purpose purpose, PassedFiles& passed,
                          Services& services, TracePlan& plan);

}  // namespace pmud
