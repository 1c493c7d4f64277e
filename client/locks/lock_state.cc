#include "client/locks/lock_state.h"

#include <algorithm>

namespace pmud {
namespace {

constexpr size_t kMaxEndedHolds = 64;
// A program may leave read locks behind. Past this many, the oldest is forgotten.
constexpr size_t kMaxPresentHolds = 4096;

uint64_t LengthOf(const Hold& hold) { return hold.to_ns - hold.from_ns; }

// Of equal ones the later is kept, since its unlock let the call in.
void KeepLonger(const Hold& hold, uint64_t from_ns, uint64_t to_ns,
                std::optional<LockState::Blocker>& longest) {
  if (hold.to_ns <= from_ns || hold.from_ns > to_ns) return;
  const uint64_t overlap_ns = std::min(hold.to_ns, to_ns) - std::max(hold.from_ns, from_ns);
  if (!longest || overlap_ns >= longest->overlap_ns) longest = {hold, overlap_ns};
}

}  // namespace

LockState::PresentHold* LockState::HoldOf(uint32_t tid) {
  for (PresentHold& present : present_) {
    if (present.hold.thread.tid == tid) return &present;
  }
  return nullptr;
}

void LockState::Lock(const LockEvent& event, uint64_t losses_until_ns) {
  const bool is_shared = event.mode == LockMode::kRead;
  PresentHold* own = HoldOf(event.thread.tid);
  if (own != nullptr && own->last_locked_ns > event.began_ns) {
    // One lock function has called another, which has been counted already.
    if (own->depth == 1) own->hold.stack = event.stack;
    return;
  }
  if (own != nullptr && own->hold.from_ns > losses_until_ns && own->is_shared == is_shared) {
    ++own->depth;
    own->last_locked_ns = event.time_ns;
    return;
  }
  // Whatever would have kept this call out has ended unseen.
  const auto has_ended = [&](const PresentHold& other) {
    return !is_shared || !other.is_shared || other.hold.thread.tid == event.thread.tid;
  };
  present_.erase(std::remove_if(present_.begin(), present_.end(), has_ended), present_.end());
  if (present_.size() == kMaxPresentHolds) present_.erase(present_.begin());
  const Hold hold{.from_ns = event.time_ns, .thread = event.thread, .stack = event.stack};
  present_.push_back({.hold = hold, .is_shared = is_shared, .last_locked_ns = event.time_ns});
}

void LockState::AddEnded(const Hold& hold, bool is_shared) {
  EndedHolds& ended = is_shared ? ended_shared_ : ended_exclusive_;
  while (!ended.empty() && LengthOf(ended.back()) <= LengthOf(hold)) ended.pop_back();
  if (ended.size() == kMaxEndedHolds) ended.pop_back();
  ended.push_back(hold);
  last_unlock_ns_ = std::max(last_unlock_ns_, hold.to_ns);
}

void LockState::Unlock(const LockEvent& event, uint64_t losses_until_ns) {
  const bool is_mutex = event.mode == LockMode::kMutex;
  PresentHold* own = HoldOf(event.thread.tid);
  // Some programs unlock a mutex on another thread than they locked it on.
  if (own == nullptr && is_mutex && !present_.empty()) own = &present_.front();
  Hold hold{.from_ns = event.time_ns, .to_ns = event.time_ns, .thread = event.thread};
  if (own == nullptr) {
    const bool is_from_before_trace = last_unlock_ns_ == 0 && !is_held() && losses_until_ns == 0;
    if (is_from_before_trace) hold.from_ns = 0;
    AddEnded(hold, /*is_shared=*/!is_mutex && !is_from_before_trace);
    return;
  }

  const bool is_trusted = own->hold.from_ns > losses_until_ns;
  if (is_trusted && --own->depth > 0) return;
  if (is_trusted) {
    hold = own->hold;
    hold.to_ns = std::max(event.time_ns, hold.from_ns);
  }
  AddEnded(hold, is_trusted ? own->is_shared : !is_mutex);
  present_.erase(present_.begin() + (own - present_.data()));
}

std::optional<LockState::Blocker> LockState::EndedBlocker(const LockEvent& event,
                                                          uint64_t from_ns) const {
  std::optional<Blocker> longest;
  if (last_unlock_ns_ <= from_ns) return longest;
  const auto consider = [&](const EndedHolds& holds) {
    for (const Hold& hold : holds) {
      if (hold.thread.tid != event.thread.tid) KeepLonger(hold, from_ns, event.time_ns, longest);
    }
  };
  consider(ended_exclusive_);
  if (event.mode != LockMode::kRead) consider(ended_shared_);
  return longest;
}

// A thread that waits for a lock which it holds itself is in a deadlock, so its own hold counts.
std::optional<LockState::Blocker> LockState::PresentBlocker(const LockEvent& event,
                                                            uint64_t from_ns,
                                                            uint64_t losses_until_ns) const {
  const bool has_lock = event.kind == LockEvent::Kind::kLocked;
  std::optional<Blocker> longest;
  for (const PresentHold& present : present_) {
    if (present.hold.from_ns <= losses_until_ns) continue;
    if (present.is_shared && event.mode == LockMode::kRead) continue;
    if (has_lock && present.hold.thread.tid == event.thread.tid) continue;
    KeepLonger(present.hold, from_ns, event.time_ns, longest);
  }
  return longest;
}

}  // namespace pmud
