// Plans a standing probe as the request that a client would have sent for it.
#pragma once

#include "daemon/config/config.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

// Blocks, to ask the loader. Fails if the file is not there.
Result<std::string> FindProbedFile(const ProbeConfig& config);

// `file` is one version of it. With kExplain, the cgroup need not exist.
Task<Result<TracePlan>> PlanStandingProbe(const ProbeConfig& config, Fd file, std::string path,
                                          Purpose purpose, Services& services);

}  // namespace pmud
