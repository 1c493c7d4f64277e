// What the writer of a trace knows of where a call's time went. It is trace/why.h with the numbers
// of a FrameSource in place of stacks.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/why.h"

namespace pmud {

// It is unknown if it has no frames.
struct StackToEncode {
  std::vector<uint32_t> frames;
  pb::StackEnd end = pb::STACK_END_UNKNOWN;

  auto operator<=>(const StackToEncode&) const = default;
};

// All that equal waits have in common. The text that it points to must outlive the encoder's use.
struct WaitCause {
  pb::Wait::Kind kind = pb::Wait::KIND_OTHER;
  std::string_view syscall;
  const std::vector<std::string_view>* kernel_stack = nullptr;
  pb::Wait::Waker waker = pb::Wait::WAKER_UNKNOWN;
  uint32_t waker_pid = 0;
  uint32_t waker_tid = 0;
  std::string waker_comm;
  StackToEncode stack;
  StackToEncode waker_stack;

  auto operator<=>(const WaitCause&) const = default;
};

struct WaitToEncode {
  WaitCause cause;
  uint64_t duration_ns = 0;
  uint64_t count = 0;
  std::vector<WaitSpan> spans;
};

struct ActivityPlace {
  std::string_view in_kernel;
  StackToEncode stack;

  auto operator<=>(const ActivityPlace&) const = default;
};

struct ActivityToEncode {
  ActivityPlace place;
  uint64_t samples = 0;
};

struct WhyToEncode {
  pb::Why::State state = pb::Why::STATE_KNOWN;
  uint64_t runnable_ns = 0;
  TimeByKind blocked_ns{};
  std::vector<WaitToEncode> waits;
  std::vector<ActivityToEncode> profile;
  uint64_t omitted_waits = 0;
  uint64_t omitted_samples = 0;
};

}  // namespace pmud
