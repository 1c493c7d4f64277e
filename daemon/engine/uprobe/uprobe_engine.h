// The engine that probes with uprobes. The kernel writes a breakpoint over each site, and runs a
// BPF program when a thread traps on it. The program writes a record to a ring, or adds to a count.
//
//   kernel/     the programs, their maps, and the links that attach them
//   placement/  which links exist, as processes and files change
//   ring/       from records to events
//   calls/      tail jumps, and calls that never return
//   gate/       the uprobes at which the patch engine's agent asks the kernel for help
//   this folder the Engine that ties those together, and the daemon's trials on itself
#pragma once

#include <memory>

#include "daemon/bpf/bpf_object.h"
#include "daemon/engine/code_claims.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {

// Blocks. The engine's programs read the monitor's maps at each hit, so it must be the BPF one.
// `claims` is null unless the session also has patches.
Result<std::unique_ptr<Engine>> LoadUprobeEngine(const EngineContext& context,
                                                 Instrumentation instrumentation,
                                                 std::shared_ptr<BpfThreadMonitor> threads,
                                                 PendingRing ring,
                                                 std::shared_ptr<CodeClaims> claims);

}  // namespace pmud
