// Who holds one lock, and who has held it lately. Its events must come in the order of their times.
//
// A lock call tells only how long it took. It has waited if another thread held the lock meanwhile,
// so that is what this answers. A hold is trusted only if it began after the last lost hit. Of any
// other, it is known only that its thread had the lock at the moment of its unlock.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>

#include "client/locks/lock_event.h"

namespace pmud {

struct Hold {
  uint64_t from_ns = 0;
  uint64_t to_ns = UINT64_MAX;
  LockThread thread;
  // Where it was locked. It is unset if that was not seen.
  std::optional<StackNumber> stack;
};

// NOLINTNEXTLINE(bugprone-exception-escape): to move a small_vector of one kind allocates nothing
class LockState {
 public:
  // The hold that kept a call out for the longest.
  struct Blocker {
    Hold hold;
    uint64_t overlap_ns = 0;
  };

  // For all of these, hits may have been lost up to `losses_until_ns`.
  void Lock(const LockEvent& event, uint64_t losses_until_ns);
  void Unlock(const LockEvent& event, uint64_t losses_until_ns);

  // These two look for a hold that kept the event's call out at some time since `from_ns`. The
  // first looks among those that have ended, and the second among those that go on.
  std::optional<Blocker> EndedBlocker(const LockEvent& event, uint64_t from_ns) const;
  std::optional<Blocker> PresentBlocker(const LockEvent& event, uint64_t from_ns,
                                        uint64_t losses_until_ns) const;

  bool is_held() const { return !present_.empty(); }
  uint64_t last_unlock_ns() const { return last_unlock_ns_; }

 private:
  struct PresentHold {
    Hold hold;
    bool is_shared = false;
    // A recursive mutex, or a read lock, can be locked again by its holder.
    uint32_t depth = 1;
    uint64_t last_locked_ns = 0;
  };
  // A hold that is no longer than a later one can never be the longest of a wait, and is dropped.
  // So these get shorter from the first to the last, and are few.
  using EndedHolds = boost::container::small_vector<Hold, 1>;

  PresentHold* HoldOf(uint32_t tid);
  void AddEnded(const Hold& hold, bool is_shared);

  boost::container::small_vector<PresentHold, 1> present_;
  EndedHolds ended_exclusive_;
  EndedHolds ended_shared_;
  uint64_t last_unlock_ns_ = 0;
};

}  // namespace pmud
