// The stacks that the kernel refers to by a name: see pmud_hit.stack_hash.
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
};

class NamedStacks {
 public:
  bool Has(uint64_t name) const { return stacks_.contains(name); }
  void Add(uint64_t name, WalkedStack stack);

  // Appends its frames. A name that serves one call is then forgotten.
  pb::StackEnd Use(uint64_t name, std::vector<uint32_t>& frames);

 private:
  std::unordered_map<uint64_t, WalkedStack> stacks_;
  size_t lasting_ = 0;
  std::deque<uint64_t> passing_;  // oldest first, since their calls may be rejected or lost
};

}  // namespace pmud
