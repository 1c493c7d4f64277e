// Limits how much of one resource, such as probes or memory, a user holds at once.
//
//   PMUD_ASSIGN(Share share, quota.memory.Take(ring_bytes));
//
// The amount counts against the user for as long as any copy of the share exists. The last copy may
// be destroyed on any thread, so a share can follow its resource to the worker that frees it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "common/result.h"

namespace pmud {

using Share = std::shared_ptr<void>;

class Budget {
 public:
  // How much a user holds now. All of that user's budgets for one resource point to one counter.
  using Usage = std::shared_ptr<std::atomic<uint64_t>>;

  // Makes a budget without a limit.
  Budget() = default;
  // `refusal` is the error message for going over the limit.
  Budget(Usage usage, uint64_t limit, std::string refusal)
      : usage_(std::move(usage)), limit_(limit), refusal_(std::move(refusal)) {}

  // Fails with the code EDQUOT, and takes nothing, if the user would go over the limit.
  Result<Share> Take(uint64_t amount) const {
    if (!usage_) return Share();
    const uint64_t held_before = usage_->fetch_add(amount);
    const auto give_back = [usage = usage_, amount](void*) { *usage -= amount; };
    Share share(nullptr, give_back);
    if (held_before + amount > limit_) return Error{refusal_, EDQUOT};
    return share;
  }

 private:
  Usage usage_;
  uint64_t limit_ = 0;
  std::string refusal_;
};

}  // namespace pmud
