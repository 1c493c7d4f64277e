// Turns a standing probe's config into the request that a client would have sent for it, and plans
// that. From there on, a standing probe is an ordinary trace.
#pragma once

#include "daemon/config/config.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/standing/pod_finder.h"
#include "daemon/standing/user_finder.h"

namespace pmud {

// Returns the path of the probe's file, and fails if there is none. Blocks, since a library is
// found by asking the loader.
Result<std::string> FindProbedFile(const ProbeConfig& config);

// `file` is one version of the probe's file. With Purpose::kExplain, the cgroup need not exist.
Task<Result<TracePlan>> PlanStandingProbe(const ProbeConfig& config, Fd file, std::string path,
                                          Purpose purpose, Services& services);

// The same for one process alone, with patches.
Task<Result<TracePlan>> PlanStandingPatches(const ProbeConfig& config, FileUser user,
                                            std::string path, Services& services);

// The same for one container of a pod.
Task<Result<TracePlan>> PlanStandingProbeInContainer(const ProbeConfig& config,
                                                     const MatchingContainer& container,
                                                     FileOfContainer file, Services& services);

}  // namespace pmud
