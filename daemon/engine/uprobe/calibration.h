// The daemon probes two empty functions of its own, to see that probes work and what they cost:
//
//   PMUD_ASSIGN(SelfTrace trace, SelfTrace::Start(plan, options));
//   SelfTrace::Call(SelfTrace::kEmulated);
//   trace.tracer().ring().Drain(sink);
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/os/fd.h"
#include "daemon/engine/uprobe/uprobe_tracer.h"

namespace pmud {

struct SelfTraceOptions {
  bool may_use_uprobe_multi = true;
  // If the plan has returns, whether they are caught by uretprobes or at the exits.
  bool with_uretprobes = false;
};

class SelfTrace {
 public:
  // The kernel emulates the first instruction of one function, and single-steps that of the other.
  enum Probe : uint32_t { kEmulated, kSingleStepped, kProbeCount };

  // Blocks. The plan needs only its counters and settings: this adds the sites and the target.
  static Result<SelfTrace> Start(Instrumentation plan, SelfTraceOptions options);

  static void Call(Probe probe);
  UprobeTracer& tracer() { return *tracer_; }

 private:
  Fd program_;
  std::shared_ptr<UprobeTracer> tracer_;
};

struct Overhead {
  struct Cost {
    uint64_t ns = 0;
    std::vector<uint64_t> counters;
  };

  // What one trap adds to a call, and what a single step adds to that.
  Cost trap;
  Cost single_step;
  // Removes the probes. It blocks.
  std::function<void()> clean_up;
};

// Blocks. Traces many calls of each function with these counters, and takes the medians.
Result<Overhead> MeasureOverhead(std::vector<CounterEvent> counters, SelfTraceOptions options);

}  // namespace pmud
