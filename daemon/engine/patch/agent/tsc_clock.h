// Converts the agent's readings of the TSC to CLOCK_MONOTONIC, so that both engines' times merge.
//
// The conversion is a chain of straight lines. Each new one begins where the last has got to, and
// aims at the real clock. So a reading always gives the same time, and calls stay properly nested.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>

#include "daemon/engine/patch/agent/machine.h"

namespace pmud {

// Whether the kernel has found that clock source steady, and the same on all CPUs.
bool KernelTrustsClock(std::string_view name);

class TscClock {
 public:
  static constexpr int kFractionBits = 32;

  // The first one in the daemon blocks for a few milliseconds, to measure the rate.
  TscClock();

  // With kFractionBits after the point.
  uint64_t ns_per_tick() const { return lines_.back().ns_per_tick; }
  uint64_t ToNs(uint64_t tsc) {
    if (tsc < last_used_.tsc || tsc >= last_used_until_) Select(tsc);
    const __int128_t ticks = static_cast<int64_t>(tsc - last_used_.tsc);
    return last_used_.ns +
           static_cast<int64_t>(ticks * static_cast<int64_t>(last_used_.ns_per_tick) >>
                                kFractionBits);
  }

  // Call this now and then. It begins a new line if one is due.
  void Adjust();

 private:
  struct Line {
    uint64_t tsc;
    uint64_t ns;
    uint64_t ns_per_tick;
  };

  void Select(uint64_t tsc);

  std::deque<Line> lines_;
  // Most readings are on the same line as the one before.
  Line last_used_{};
  uint64_t last_used_until_ = 0;
  // The real clock when the last line began, and when the next is due.
  uint64_t adjusted_ns_ = 0;
  uint64_t due_ns_ = 0;
};

}  // namespace pmud
