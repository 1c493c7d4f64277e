// Keeps uprobes out of code that the patch engine has displaced, whichever pmud did that.
//
// The kernel would write its breakpoint over the jump, and go on in the middle of it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <shared_mutex>
#include <vector>

#include "common/os/process.h"
#include "common/result.h"

namespace pmud {

using OffsetsByFile = std::map<int, std::vector<uint64_t>>;

// Returns the address of each byte of the instructions that patches have displaced in a process.
std::set<uint64_t> DisplacedAddresses(pid_t pid, const std::vector<Mapping>& mappings);

// Whoever places uprobes shares this from the check until they are placed. A trace that is about to
// put its first patches on takes it alone.
std::shared_mutex& CodeChangeMutex();

// Fails if one of the processes has a patch at one of the offsets.
Result<> CheckNothingIsPatched(const std::vector<pid_t>& pids, const OffsetsByFile& sites);

}  // namespace pmud
