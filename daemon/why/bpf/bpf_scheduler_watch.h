// The SchedulerWatch that hooks the scheduler with the programs of bpf/why/events.h.
#pragma once

#include <memory>

#include "common/result.h"
#include "daemon/plan/instrumentation.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"
#include "daemon/why/scheduler_watch.h"

namespace pmud {

// Blocks. The programs use the monitor's maps, and so learn of calls from its engines.
Result<std::shared_ptr<SchedulerWatch>> WatchScheduler(const Instrumentation& plan,
                                                       std::shared_ptr<BpfThreadMonitor> threads);

}  // namespace pmud
