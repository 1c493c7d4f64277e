// Finds bytes that someone else has changed, such as for a uprobe, where a patch was to go.
#pragma once

#include <set>
#include <vector>

#include "daemon/engine/patch/process/patch_set.h"

namespace pmud {

// Blocks. Returns their file offsets, in any of these processes or in one that is yet to start.
std::set<uint64_t> FindForeignChanges(const PatchSet& set, const std::vector<pid_t>& pids);

}  // namespace pmud
