#include "daemon/stacks/named_stacks.h"

#include <algorithm>
#include <unordered_set>

#include "abi/hits.h"

namespace pmud {

// An engine enters an id into its own table only after it has sent the stack. The factor of two
// covers threads that race for the last entries of that table.
static_assert(NamedStacks::kMaxLasting >= 2 * std::max(PMUD_MAX_GROUPS, PMUD_MAX_NAMED_STACKS));

void NamedStacks::Add(uint64_t id, WalkedStack stack) {
  if (!IsLasting(id)) {
    AddSingleUse(id, std::move(stack));
  } else if (lasting_count_ < kMaxLasting && !Has(id)) {
    stacks_.emplace(id, std::move(stack));
    ++lasting_count_;
  }
}

void NamedStacks::AddSingleUse(uint64_t id, WalkedStack stack) {
  // An outer call may outlast any number of inner ones, so used ids must not push its stack out. A
  // target can also send one id again and again, so each is kept only once.
  if (single_use_ids_.size() > 2 * kMaxSingleUse) {
    std::unordered_set<uint64_t> kept;
    std::erase_if(single_use_ids_,
                  [&](uint64_t old) { return !Has(old) || !kept.insert(old).second; });
  }
  stacks_[id] = std::move(stack);
  single_use_ids_.push_back(id);
  while (stacks_.size() - lasting_count_ > kMaxSingleUse) {
    stacks_.erase(single_use_ids_.front());
    single_use_ids_.pop_front();
  }
}

WalkedStack* NamedStacks::Find(uint64_t id) {
  const auto found = stacks_.find(id);
  return found == stacks_.end() ? nullptr : &found->second;
}

pb::StackEnd NamedStacks::Use(uint64_t id, std::vector<uint32_t>& frames) {
  const auto found = stacks_.find(id);
  if (found == stacks_.end()) return id == 0 ? pb::STACK_END_NOT_TAKEN : pb::STACK_END_NOT_COPIED;
  const WalkedStack& stack = found->second;
  frames.insert(frames.end(), stack.frames.begin(), stack.frames.end());
  const pb::StackEnd end = stack.end;
  if (!IsLasting(id)) stacks_.erase(found);
  return end;
}

}  // namespace pmud
