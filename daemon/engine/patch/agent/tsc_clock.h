// Converts the agent's readings of the TSC to CLOCK_MONOTONIC, so that both engines' times merge.
//
// The conversion is a chain of straight lines. Each new one begins where the last has got to, and
// aims at the real clock. So a reading always gives the same time, and calls stay properly nested.
#pragma once

#include <cstdint>
#include <deque>

namespace pmud {

// Whether the kernel has found the TSC steady, and the same on all CPUs.
bool KernelTrustsTsc();

uint64_t ReadTsc();

class TscClock {
 public:
  // The first one in the daemon blocks for a few milliseconds, to measure the rate.
  TscClock();

  // With 32 bits after the point.
  uint64_t ns_per_tick() const { return lines_.back().ns_per_tick; }
  uint64_t ToNs(uint64_t tsc) const;

  // Call this now and then. It begins a new line if one is due.
  void Adjust();

 private:
  struct Line {
    uint64_t tsc;
    uint64_t ns;
    uint64_t ns_per_tick;
  };

  std::deque<Line> lines_;
  // The real clock when the last line began, and when the next is due.
  uint64_t adjusted_ns_ = 0;
  uint64_t due_ns_ = 0;
};

}  // namespace pmud
