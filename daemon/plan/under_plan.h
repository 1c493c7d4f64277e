// Adds the sites that --under needs: the entries of its functions, and every `ret` by which a call
// of one can end. abi/under.h says what happens there.
#pragma once

#include <vector>

#include "daemon/plan/found_site.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

// Call this once the plan has all its other sites. `files` is the planner that keeps their files.
Task<> AddUnderSites(const std::vector<FoundSite>& functions, ExitPlanner& files,
                     SymbolizerClient& symbolizer, TracePlan& plan);

}  // namespace pmud
