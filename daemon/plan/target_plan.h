// Decides which processes a trace is about, and checks that the caller may trace them.
#pragma once

#include "daemon/plan/trace_plan.h"

namespace pmud {

Result<> PlanTargets(const pb::TraceRequest& request, const PassedFiles& passed,
                     const Services& services, TracePlan& plan);

}  // namespace pmud
