// The stacks that one engine refers to by an id. A stack is sent once, at a call's entry or when a
// group first sees it, and the call or the group then carries only the id: see HitStack::id.
#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

struct WalkedStack {
  std::vector<uint32_t> frames;
  pb::StackEnd end = pb::STACK_END_UNKNOWN;
  // Only until its Python frames are added. See Unwinder::WalkOptions.
  std::vector<uint64_t> starts;
};

// An odd id lasts for the whole trace. An even one is for a single use.
class NamedStacks {
 public:
  static constexpr size_t kMaxLasting = 1 << 20;
  static constexpr size_t kMaxSingleUse = 1 << 18;

  static bool IsLasting(uint64_t id) { return id % 2 == 1; }

  bool Has(uint64_t id) const { return stacks_.contains(id); }
  void Add(uint64_t id, WalkedStack stack);
  // Returns null if it is not here.
  WalkedStack* Find(uint64_t id);

  // Appends the stack's frames, and returns why it ends, or why it is not here.
  pb::StackEnd Use(uint64_t id, std::vector<uint32_t>& frames);

 private:
  void AddSingleUse(uint64_t id, WalkedStack stack);

  std::unordered_map<uint64_t, WalkedStack> stacks_;
  size_t lasting_count_ = 0;
  // Oldest first. A call may be rejected or lost and never use its stack, so the oldest are
  // dropped.
  std::deque<uint64_t> single_use_ids_;
};

}  // namespace pmud
