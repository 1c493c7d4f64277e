// What a call tree needs to know of one call. Millions of these are sorted, so it is small.
#pragma once

#include <cstdint>
#include <tuple>

#include "proto/trace.pb.h"

namespace pmud {

struct TimedCall {
  static constexpr uint64_t kUnknownEnd = UINT64_MAX;

  // It stands for the thread or the goroutine. A call's parent has the same one.
  uint64_t owner = 0;
  uint64_t start_ns = 0;
  // For a call that was still in progress, this is when it was last known to be.
  uint64_t end_ns = kUnknownEnd;
  // Its place among the samples. An inner call ends first, and so comes first.
  uint32_t arrival = 0;
  // A StackPaths::Path.
  uint32_t stack = 0;
  // Functions are numbered as View::FirstCopyOf does.
  uint32_t tail_caller_plus_one = 0;
  uint32_t function : 27 = 0;
  uint32_t ending : 4 = pb::ENDING_RETURN;
  // It lasts from one hit to another, and has no frame of its own.
  uint32_t is_pair : 1 = 0;

  bool has_returned() const { return ending == pb::ENDING_RETURN; }
  bool has_end() const { return end_ns != kUnknownEnd; }

  // This order brings the calls of each owner together, and puts every call after its parent.
  bool operator<(const TimedCall& other) const {
    return std::tie(owner, start_ns, other.end_ns, other.arrival) <
           std::tie(other.owner, other.start_ns, end_ns, arrival);
  }
};

}  // namespace pmud
