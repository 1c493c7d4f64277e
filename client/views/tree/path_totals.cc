#include "client/views/tree/path_totals.h"

#include <algorithm>

namespace pmud {
namespace {

// A forged recording can hold any duration, and must not make a sum overflow.
void AddWrapping(int64_t& sum, uint64_t ns) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + ns);
}

// Makes the end of a call that did not return agree with its parent's.
void FitIntoParent(const OpenCall& parent, TimedCall& call) {
  const bool seems_in_progress = !call.has_returned() && call.has_end() && call.is_pair == 0;
  if (seems_in_progress && parent.call.ending == pb::ENDING_UNWOUND) {
    // What unwound the parent went through this frame too, though nothing has written over it.
    call.ending = pb::ENDING_UNWOUND;
    call.end_ns = TimedCall::kUnknownEnd;
  }
  if (call.has_returned() || call.end_ns <= parent.over_by_ns) return;
  if (parent.call.has_returned()) {
    // It seemed to be in progress only because nothing had written over its frame.
    call.end_ns = TimedCall::kUnknownEnd;
  } else if (call.has_end()) {
    // The ages of the calls that are in progress are not all taken at one moment.
    call.end_ns = parent.over_by_ns;
  }
}

}  // namespace

uint32_t PathTotals::ChildOf(uint32_t parent, uint32_t function) {
  if (parent == kNoRoom) return kNoRoom;
  if (const auto known = children_.find({parent, function}); known != children_.end())
    return known->second;
  if (nodes_.size() > max_nodes_) return kNoRoom;
  nodes_.push_back({.parent = parent, .function = function});
  children_.emplace(std::pair(parent, function), nodes_.size() - 1);
  return nodes_.size() - 1;
}

// Nobody knows how long a call without an end took. So the time of the calls within it is taken
// from the nearest timed call around it, and the rest of its time stays there as own time.
void PathTotals::Add(TimedCall call) {
  const OpenCall parent = open_.FindParent(call).value_or(OpenCall{.node = kRoot});
  FitIntoParent(parent, call);
  const uint32_t index = ChildOf(parent.node, call.function);
  open_.Add({.call = call,
             .over_by_ns = call.has_end() ? call.end_ns : parent.over_by_ns,
             .node = index,
             .timed_node = call.has_end() ? index : parent.timed_node});
  if (index == kNoRoom) {
    ++calls_without_room_;
    return;
  }
  Node& node = nodes_[index];
  ++node.count;
  ++node.by_ending[std::min<size_t>(call.ending, node.by_ending.size() - 1)];
  if (!call.has_end()) {
    ++node.untimed;
    if (call.stack == StackPaths::kUnknown && call.is_pair == 0) ++calls_without_end_or_stack_;
    return;
  }
  const uint64_t ns = call.end_ns - call.start_ns;
  AddWrapping(node.own_ns, ns);
  AddWrapping(nodes_[parent.timed_node].own_ns, -ns);
}

}  // namespace pmud
