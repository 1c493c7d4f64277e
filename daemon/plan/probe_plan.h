// Turns a request's SPECs into probes. For each SPEC and each of its files, it
//
//   1. asks the symbolizer for the sites that the SPEC matches (symbols/spec_question.h),
//   2. finds the exits of each function, if calls are traced to their end (exit_planner.h),
//   3. checks the sites against the processes that will run them (review/site_review.h), and
//   4. adds a probe for each site that passes, with the values to capture there (value_plan.h).
//
// A SPEC that matches many functions leaves out those that cannot be probed, with a notice. It is
// an error only if none is left.
#pragma once

#include "daemon/plan/trace_plan.h"

namespace pmud {

// `plan` must already have its targets, its counters and its output.
Task<Result<>> PlanProbes(const pb::TraceRequest& request, Purpose purpose, PassedFiles& passed,
                          Services& services, TracePlan& plan);

}  // namespace pmud
