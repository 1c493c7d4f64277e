// Follows the locks of one process, and adds up its waits by lock and by stack. Its events must
// come in the order of their times.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "client/locks/lock_state.h"
#include "trace/totals/histogram.h"

namespace pmud {

// A lock call that took this long, with no holder in sight, is reported as unexplained.
inline constexpr uint64_t kSlowLockCallNs = 1'000'000;

// The waits behind the holders that locked at one stack.
struct HolderTotals {
  uint64_t count = 0;
  uint64_t wait_ns = 0;
  // The thread of the longest of them, unless that is unknown.
  std::optional<LockThread> thread;
  uint64_t longest_ns = 0;
};

// The waits of one stack for one lock.
struct LockWaits {
  uint32_t pid = 0;
  // It is unset for the locks that came after there were too many rows.
  std::optional<uint64_t> address;
  std::string name;
  LockMode mode = LockMode::kMutex;
  StackNumber stack = 0;
  // These calls were slow, but no traced thread was seen to hold the lock.
  bool is_unexplained = false;

  Histogram durations;
  uint64_t total_ns = 0;
  uint64_t timed_out = 0;
  uint64_t still_waiting = 0;
  // The key is where the holder locked it, if that is known.
  std::map<std::optional<StackNumber>, HolderTotals> holders;
};

class ProcessLocks {
 public:
  // Hits may have been lost up to `losses_until_ns`.
  void OnEvent(const LockEvent& event, uint64_t losses_until_ns);
  void Name(uint64_t address, const std::string& name) { names_[address] = name; }

  // Frees what has not been used for a while before this time, if there is much of it.
  void Sweep(uint64_t now_ns);

  // Appends the totals. Nothing else may be called afterwards.
  void MoveTo(std::vector<LockWaits>& all);

 private:
  struct Wait {
    LockEvent event;
    uint64_t duration_ns = 0;
    std::optional<Hold> holder;
  };
  // The address, the stack, and whether the waits are unexplained.
  using RowKey = std::tuple<std::optional<uint64_t>, StackNumber, bool>;

  void LookForWait(const LockEvent& event, const LockState& lock, uint64_t losses_until_ns);
  void LookForWaitToRelock(const LockEvent& event, const LockState& lock, uint64_t losses_until_ns);
  void NoteWait(const Wait& wait);
  void AddToRow(const Wait& wait);

  boost::unordered_flat_map<uint64_t, LockState> locks_;
  // When each condition variable was last signalled.
  boost::unordered_flat_map<uint64_t, uint64_t> signals_;
  // Each thread's last wait. It is added up only once it is known not to be part of an outer
  // call's.
  boost::unordered_flat_map<uint32_t, Wait> last_waits_;
  size_t size_after_sweep_ = 0;

  std::map<RowKey, LockWaits> rows_;
  std::map<uint64_t, std::string> names_;
};

}  // namespace pmud
