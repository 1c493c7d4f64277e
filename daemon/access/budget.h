// How much of one thing a user may hold at once. A share is given back when its last copy goes, on
// whichever thread that is.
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
  // No limit.
  Budget() = default;
  // `refusal` is the error for going over.
  Budget(std::shared_ptr<std::atomic<uint64_t>> used, uint64_t limit, std::string refusal)
      : used_(std::move(used)), limit_(limit), refusal_(std::move(refusal)) {}

  // Fails with the code EDQUOT.
  Result<Share> Take(uint64_t amount) const {
    if (!used_) return Share();
    const uint64_t before = used_->fetch_add(amount);
    Share share(nullptr, [used = used_, amount](void*) { *used -= amount; });
    if (before + amount > limit_) return Error{refusal_, EDQUOT};
    return share;
  }

 private:
  std::shared_ptr<std::atomic<uint64_t>> used_;
  uint64_t limit_ = 0;
  std::string refusal_;
};

}  // namespace pmud
