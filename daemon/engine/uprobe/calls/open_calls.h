// Looks through the calls that the kernel holds as under way, for those that no exit will end. It
// reads each call's stack in the target to see whether the frame is still there.
#pragma once

#include <vector>

#include "abi/bpf/calls.h"
#include "common/result.h"
#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {

// Blocks. Returns a verdict for each such call, oldest first. With `is_last` every call gets one,
// and those that are really under way end as pending. It also deletes the unused entries of
// processes that are gone.
Result<std::vector<pmud_verdict>> ReviewOpenCalls(const Programs& programs,
                                                  const BpfThreadMonitor& threads, bool is_last);

}  // namespace pmud
