// The daemon probes small functions of its own, to see that probes work and what they cost.
#pragma once

#include <functional>
#include <memory>

#include "common/os/fd.h"
#include "daemon/engine/engine.h"

namespace pmud {

class Trial {
 public:
  // Blocks. The probes are 0 and 1, and the kernel single-steps the entry of the second. `options`
  // needs no sites, target or ring.
  static Result<Trial> Start(Instrumentation options, bool with_uretprobes = false);

  static void Call(uint32_t probe);
  HitSource& source() { return *source_; }

 private:
  Fd program_;
  std::unique_ptr<HitSource> source_;
};

// Of the time, and then of each counter.
struct Overhead {
  std::vector<uint64_t> trap;
  std::vector<uint64_t> step;
  // Blocks, to remove the probes.
  std::function<void()> clean_up;
};

// Blocks. Traces the calls of a function that does nothing, and takes the medians.
Result<Overhead> MeasureOverhead(Instrumentation options, bool with_uretprobes);

}  // namespace pmud
