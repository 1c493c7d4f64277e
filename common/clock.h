// The current time. All times and durations in pmud are nanoseconds in a uint64_t.
#pragma once

#include <cstdint>
#include <ctime>

namespace pmud {

inline constexpr uint64_t kNsPerMs = 1'000'000;
inline constexpr uint64_t kNsPerSecond = 1'000'000'000;

// The default clock is the one that timestamps samples and mapping events.
inline uint64_t NowNs(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kNsPerSecond + now.tv_nsec;
}

}  // namespace pmud
