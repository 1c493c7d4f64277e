// One trace's uprobes, from their BPF programs to the ring that their hits arrive in.
//
// This is the part of the uprobe engine that talks to the kernel. It knows no session and uses no
// coroutine, so the daemon can also point it at itself, and a background thread can keep it alive
// while its probes are slowly removed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/engine/uprobe/placement/placement.h"
#include "daemon/engine/uprobe/ring/ring_reader.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {

class UprobeTracer {
 public:
  // Blocks. `threads` must have been loaded for the same plan.
  static Result<std::shared_ptr<UprobeTracer>> Load(Instrumentation plan,
                                                    std::shared_ptr<BpfThreadMonitor> threads,
                                                    PendingRing ring, bool may_use_uprobe_multi);

  // Blocks. Returns the sites that the kernel refused, in ascending order.
  Result<std::vector<uint32_t>> Attach(std::span<const uint32_t> probes);
  // Blocks, perhaps for minutes.
  void Detach();

  const Instrumentation& plan() const { return plan_; }
  BpfThreadMonitor& threads() { return *threads_; }
  Programs& programs() { return *programs_; }
  RingReader& ring() { return *ring_; }
  Placement& placement() { return placement_; }

 private:
  UprobeTracer(Instrumentation plan, std::shared_ptr<BpfThreadMonitor> threads,
               std::unique_ptr<Programs> programs, std::unique_ptr<RingReader> ring);

  const Instrumentation plan_;
  const std::shared_ptr<BpfThreadMonitor> threads_;
  const std::unique_ptr<Programs> programs_;
  const std::unique_ptr<RingReader> ring_;
  Placement placement_;
};

}  // namespace pmud
