// Finds each call's parent: the innermost traced call that it was made within.
//
// Two things can show that one call is within another of the same thread or goroutine.
//
// - Its time lies within the other's. That is enough for most calls, including tail calls. But a
//   call that was unwound has no known end, and fibers take turns within each other's calls.
// - Its stack goes on from the other's. That is right in both of those cases. But a function that
//   has made a tail jump is missing from it, and a stack may be cut or not have been taken.
//
// So whichever of the two is known must agree, and at least one must be known.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <vector>

#include "client/views/tree/stack_paths.h"
#include "client/views/tree/timed_call.h"

namespace pmud {

struct OpenCall {
  TimedCall call;
  // It was over by this time. For a call without an end, that is as much as its parent tells.
  uint64_t over_by_ns = TimedCall::kUnknownEnd;
  // These two are for the user of OpenCalls.
  uint32_t node = 0;
  uint32_t timed_node = 0;
};

// Give it the calls in the order of TimedCall: first to FindParent, and then to Add.
class OpenCalls {
 public:
  explicit OpenCalls(const StackPaths& paths) : paths_(paths) {}

  std::optional<OpenCall> FindParent(const TimedCall& call);
  void Add(const OpenCall& open);

  // How many calls began within another and outlasted it, with no stacks to tell them apart.
  uint64_t overlapping_calls() const { return overlapping_calls_; }

 private:
  // The call that began last is at the back. Some may be over.
  using Calls = std::vector<OpenCall>;

  const OpenCall* FindByStack(const TimedCall& call);
  const OpenCall* FindAmong(Calls& calls, StackPaths::Path frame, const TimedCall& call) const;
  const OpenCall* FindByTime(Calls& calls, const TimedCall& call);
  bool IsInFrameOf(const TimedCall& outer, StackPaths::Path frame, const TimedCall& call) const;

  const StackPaths& paths_;
  uint64_t owner_ = 0;
  // The calls that have a stack, by the stack of their callers.
  boost::unordered_flat_map<StackPaths::Path, Calls> by_callers_;
  // Those that have an end, and those among them that have no stack.
  Calls with_end_;
  Calls without_stack_;
  uint64_t overlapping_calls_ = 0;
};

}  // namespace pmud
