// Keeps uprobes out of code that the patch engine has displaced, whichever pmud did that.
//
// The kernel would write its breakpoint over the jump, and go on in the middle of it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "common/result.h"

namespace pmud {

using OffsetsByFile = std::map<int, std::vector<uint64_t>>;

// Fails if one of the processes has a patch at one of the offsets.
Result<> CheckNothingIsPatched(const std::vector<pid_t>& pids, const OffsetsByFile& sites);

}  // namespace pmud
