#include "daemon/stacks/named_stacks.h"

#include <algorithm>

#include "abi/hits.h"

namespace pmud {
namespace {

// The kernel enters a name into its table after sending it. The surplus covers threads that race
// for the last places.
constexpr size_t kMaxLasting = size_t{2} * std::max(PMUD_MAX_GROUPS, PMUD_MAX_NAMED_STACKS);
constexpr size_t kMaxPassing = 65'536;

bool IsLasting(uint64_t name) { return name % 2 == 1; }

}  // namespace

void NamedStacks::Add(uint64_t name, WalkedStack stack) {
  if (IsLasting(name)) {
    if (lasting_ < kMaxLasting && stacks_.try_emplace(name, std::move(stack)).second) ++lasting_;
    return;
  }
  stacks_[name] = std::move(stack);
  passing_.push_back(name);
  // An outer call may outlast any number of inner ones.
  if (passing_.size() > 2 * kMaxPassing)
    std::erase_if(passing_, [this](uint64_t old) { return !Has(old); });
  for (; stacks_.size() - lasting_ > kMaxPassing; passing_.pop_front())
    stacks_.erase(passing_.front());
}

pb::StackEnd NamedStacks::Use(uint64_t name, std::vector<uint32_t>& frames) {
  const auto found = stacks_.find(name);
  if (found == stacks_.end()) return name == 0 ? pb::STACK_END_NOT_TAKEN : pb::STACK_END_NOT_COPIED;
  frames.insert(frames.end(), found->second.frames.begin(), found->second.frames.end());
  const pb::StackEnd end = found->second.end;
  if (!IsLasting(name)) stacks_.erase(found);
  return end;
}

}  // namespace pmud
