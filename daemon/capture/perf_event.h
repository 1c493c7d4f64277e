// Opening perf events, which counters, mapping events and the older kind of uprobe all are.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace pmud {

// The error is only the system's text and code.
Result<Fd> OpenPerfEvent(perf_event_attr attributes, pid_t pid, int cpu);

// CPUs are numbered below this, whether online or not.
int PossibleCpus();
std::vector<int> OnlineCpus();

}  // namespace pmud
