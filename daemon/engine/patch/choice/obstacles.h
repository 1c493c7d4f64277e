// What keeps a whole trace, or one probe, from being patched, whatever its code looks like.
//
// Each error is a clause that can follow "--fast uses uprobes here: ".
#pragma once

#include "daemon/plan/trace_plan.h"

namespace pmud {

Result<> CheckTraceCanBePatched(const TracePlan& plan, Purpose purpose);
Result<> CheckSiteCanBePatched(const ProbeSite& site);

}  // namespace pmud
