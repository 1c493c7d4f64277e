// Where the time of a call went, as the readers of a trace see it. The messages Why, Wait and
// Activity of proto/trace.proto explain the fields. A stack or a thread that is unknown is null.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/model.h"

namespace pmud {

// The most that one call lists. Its times are complete even if it has more.
inline constexpr size_t kMaxWaitsPerCall = 1000;
inline constexpr size_t kMaxActivitiesPerCall = 10'000;
inline constexpr size_t kMaxSpansPerCall = 1000;

// It is a little off a millisecond, so as not to keep step with a program's own timers.
inline constexpr uint64_t kWhySamplePeriodNs = 1'003'009;

// Nanoseconds for each pb::Wait::Kind.
using TimeByKind = std::array<uint64_t, pb::Wait::Kind_ARRAYSIZE>;

inline uint64_t TotalOf(const TimeByKind& times) {
  return std::accumulate(times.begin(), times.end(), uint64_t{0});
}

inline std::string_view WaitKindName(pb::Wait::Kind kind) {
  constexpr std::array kNames{"other", "lock",  "disk",       "network", "pipe",
                              "poll",  "sleep", "page-fault", "child"};
  static_assert(kNames.size() == pb::Wait::Kind_ARRAYSIZE);
  return kNames[kind];
}

// One wait within a call. It starts so long after the call did.
struct WaitSpan {
  uint64_t start_ns = 0;
  uint64_t duration_ns = 0;
};

struct Wait {
  pb::Wait::Kind kind = pb::Wait::KIND_OTHER;
  uint64_t duration_ns = 0;
  uint64_t count = 0;
  std::string_view syscall;
  const Stack* stack = nullptr;
  std::vector<std::string_view> kernel_stack;
  pb::Wait::Waker waker = pb::Wait::WAKER_UNKNOWN;
  const Thread* waker_thread = nullptr;
  const Stack* waker_stack = nullptr;
  std::vector<WaitSpan> spans;
};

struct Activity {
  uint64_t samples = 0;
  const Stack* stack = nullptr;
  std::string_view in_kernel;
};

// The three times add up to the call's duration, or to its age.
struct Why {
  pb::Why::State state = pb::Why::STATE_KNOWN;
  uint64_t running_ns = 0;
  uint64_t runnable_ns = 0;
  TimeByKind blocked_ns{};
  std::vector<Wait> waits;
  std::vector<Activity> profile;
  uint64_t omitted_waits = 0;
  uint64_t omitted_samples = 0;
  // Only a sum of calls has these, for those of its calls whose state was not known.
  uint64_t unknown_calls = 0;
  uint64_t unknown_ns = 0;

  bool is_known() const { return state == pb::Why::STATE_KNOWN; }
  uint64_t total_ns() const { return running_ns + runnable_ns + TotalOf(blocked_ns) + unknown_ns; }
};

// Returns how long the call is known to have lasted.
inline std::optional<uint64_t> LastedNs(const Call& call) {
  return call.has_returned() ? std::optional(call.duration_ns) : call.age_ns;
}

}  // namespace pmud
