// Decides which patches must come off so that another session can put uprobes at some offsets.
//
// A window comes off only with its cluster, and a function that loses one hook loses them all. Its
// own session then needs uprobes for it too, so this goes on until nothing more is in the way.
#pragma once

#include <set>

#include "daemon/engine/code_claims.h"
#include "daemon/engine/patch/process/placed_patches.h"

namespace pmud {

struct Retreat {
  // Each replaces one of the sets that are in place. There are none if nothing is in the way.
  PatchSets sets;
  // These probes now need uprobes.
  std::set<uint32_t> probes;
};

// The code is given as descriptors and offsets in their files. This enters the outcome in `claims`.
Retreat PlanRetreat(const Instrumentation& plan, const PatchSets& sets,
                    const std::vector<std::pair<int, uint64_t>>& wanted_code, CodeClaims& claims);

}  // namespace pmud
