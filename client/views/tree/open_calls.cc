#include "client/views/tree/open_calls.h"

#include <algorithm>

namespace pmud {
namespace {

// Without stacks, the search passes over no more than this many calls of other fibers.
constexpr size_t kMaxOverlaps = 64;

// A clock may be too coarse to tell the times of a short call and its parent apart.
bool IsOver(const OpenCall& open, const TimedCall& call) {
  const bool ends_together = call.end_ns == open.over_by_ns;
  return open.over_by_ns < call.start_ns || (open.over_by_ns == call.start_ns && !ends_together);
}

// Only a return shows exactly when a call ended.
bool Outlasts(const TimedCall& call, const TimedCall& outer) {
  return call.has_returned() && outer.has_returned() && call.end_ns > outer.end_ns;
}

void DropThoseOver(std::vector<OpenCall>& calls, const TimedCall& call) {
  while (!calls.empty() && IsOver(calls.back(), call)) calls.pop_back();
}

// With fibers, calls that are over may lie beneath one that is not. They are cleared out in place
// of growing the vector.
void Append(std::vector<OpenCall>& calls, const OpenCall& open) {
  DropThoseOver(calls, open.call);
  if (calls.size() == calls.capacity()) {
    std::erase_if(calls, [&](const OpenCall& other) { return IsOver(other, open.call); });
    calls.reserve(2 * calls.size());
  }
  calls.push_back(open);
}

}  // namespace

std::optional<OpenCall> OpenCalls::FindParent(const TimedCall& call) {
  if (call.owner != owner_) {
    owner_ = call.owner;
    by_callers_ = {};
    with_end_.clear();
    without_stack_.clear();
  }
  const bool has_stack = call.stack != StackPaths::kUnknown;
  const OpenCall* parent = FindByTime(has_stack ? without_stack_ : with_end_, call);
  const OpenCall* by_stack = has_stack ? FindByStack(call) : nullptr;
  if (by_stack != nullptr && (parent == nullptr || parent->call < by_stack->call))
    parent = by_stack;
  if (parent == nullptr) return std::nullopt;
  return *parent;
}

const OpenCall* OpenCalls::FindByTime(Calls& calls, const TimedCall& call) {
  DropThoseOver(calls, call);
  const size_t count = std::min(calls.size(), kMaxOverlaps);
  for (size_t i = 0; i < count; ++i) {
    const OpenCall& open = calls[calls.size() - 1 - i];
    if (IsOver(open, call)) continue;
    if (!Outlasts(call, open.call)) return &open;
    if (i == 0) ++overlapping_calls_;
  }
  return nullptr;
}

// Goes outwards through the call's frames. Its own comes first, since a tail call shares that.
const OpenCall* OpenCalls::FindByStack(const TimedCall& call) {
  StackPaths::Path frame = call.stack;
  if (call.tail_caller_plus_one == 0) frame = paths_.CallersOf(frame);
  for (; frame != StackPaths::kEmpty; frame = paths_.CallersOf(frame)) {
    const auto found = by_callers_.find(paths_.CallersOf(frame));
    if (found == by_callers_.end()) continue;
    const OpenCall* parent = FindAmong(found->second, frame, call);
    if (parent != nullptr) return parent;
  }
  return nullptr;
}

const OpenCall* OpenCalls::FindAmong(Calls& calls, StackPaths::Path frame,
                                     const TimedCall& call) const {
  DropThoseOver(calls, call);
  for (size_t i = calls.size(); i-- > 0;) {
    const OpenCall& open = calls[i];
    if (!IsOver(open, call) && !Outlasts(call, open.call) && IsInFrameOf(open.call, frame, call))
      return &open;
  }
  return nullptr;
}

// `frame` is one of the call's, and has the same callers as `outer`. But that call site may call
// other functions too, and may be in use in several fibers.
bool OpenCalls::IsInFrameOf(const TimedCall& outer, StackPaths::Path frame,
                            const TimedCall& call) const {
  if (call.tail_caller_plus_one == outer.function + 1U) return true;
  // One return ends a whole chain of tail calls, even if some of them are not in the trace.
  if (frame == call.stack) return outer.has_returned() && outer.end_ns == call.end_ns;
  const uint64_t function = paths_.FunctionOf(frame);
  if (function != 0 && function == paths_.FunctionOf(outer.stack)) return true;
  // The frame may be a part of the function that has no name, or one that it has jumped to.
  return outer.has_end() && (function == 0 || call.tail_caller_plus_one != 0);
}

void OpenCalls::Add(const OpenCall& open) {
  const TimedCall& call = open.call;
  // A pair that never closed has simply missed its end, and says nothing of what came after it.
  if (call.is_pair != 0 && !call.has_returned()) return;
  const bool has_stack = call.stack != StackPaths::kUnknown;
  if (call.has_end()) Append(with_end_, open);
  if (call.has_end() && !has_stack) Append(without_stack_, open);
  if (!has_stack) return;

  Calls& calls = by_callers_[paths_.CallersOf(call.stack)];
  // A new call from this site shows that the earlier ones without an end are over, unless it is
  // their tail call.
  while (!calls.empty() && !calls.back().call.has_end() &&
         !IsInFrameOf(calls.back().call, call.stack, call)) {
    calls.pop_back();
  }
  Append(calls, open);
}

}  // namespace pmud
