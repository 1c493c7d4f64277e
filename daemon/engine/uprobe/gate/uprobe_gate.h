// The gate of the patch engine: a file in memory, with three empty functions that have uprobes.
#pragma once

#include <memory>

#include "daemon/bpf/bpf_object.h"
#include "daemon/engine/gate.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {

// The size of the ring that carries the plan's copied stacks.
uint64_t GateRingBytes(const Instrumentation& plan);

// Blocks. The monitor must have been loaded for the same plan.
Result<std::shared_ptr<Gate>> OpenUprobeGate(const Instrumentation& plan,
                                             std::shared_ptr<BpfThreadMonitor> threads,
                                             PendingRing ring, bool may_use_uprobe_multi);

}  // namespace pmud
