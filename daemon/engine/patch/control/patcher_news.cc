#include "daemon/engine/patch/control/patcher_news.h"

#include <sys/eventfd.h>

#include <utility>

namespace pmud {

PatcherNews::PatcherNews() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void PatcherNews::AddNotice(std::string notice) {
  const std::scoped_lock lock(mutex_);
  notices_.push_back(std::move(notice));
  eventfd_write(wake_.get(), 1);
}

void PatcherNews::AddJump(JumpDestination destination) {
  // Each holds a descriptor. Calls that jump to one that is left out end as tail-call.
  constexpr size_t kMaxWaitingJumps = 4096;
  const std::scoped_lock lock(mutex_);
  if (jumps_.size() == kMaxWaitingJumps) return;
  jumps_.push_back(std::move(destination));
  eventfd_write(wake_.get(), 1);
}

std::vector<std::string> PatcherNews::TakeNotices() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(notices_, {});
}

std::vector<JumpDestination> PatcherNews::TakeJumps() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(jumps_, {});
}

}  // namespace pmud
