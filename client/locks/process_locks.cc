#include "client/locks/process_locks.h"

#include "common/clock.h"

namespace pmud {
namespace {

using EventKind = LockEvent::Kind;

// A thread needs about this long to wake up. So when the thread that signals a condition keeps its
// mutex for less, the waiter has not waited for that.
constexpr uint64_t kWakeUpNs = 100'000;

constexpr size_t kMaxRowsWithAddress = 100'000;
// A sweep waits until the tables have doubled, and have grown by at least this much.
constexpr size_t kMinLocksBetweenSweeps = size_t{1} << 14;
// A waiter returns soon after the unlock that lets it in, so an older one explains nothing.
constexpr uint64_t kIdleLockNs = 2 * kNsPerSecond;

}  // namespace

void ProcessLocks::OnEvent(const LockEvent& event, uint64_t losses_until_ns) {
  if (event.kind == EventKind::kSignalled) {
    signals_[event.address] = event.time_ns;
    return;
  }
  LockState& lock = locks_[event.address];
  if (event.kind == EventKind::kUnlocked) {
    lock.Unlock(event, losses_until_ns);
    return;
  }
  if (event.kind == EventKind::kRelocked) {
    LookForWaitToRelock(event, lock, losses_until_ns);
  } else if (event.kind != EventKind::kTried) {
    LookForWait(event, lock, losses_until_ns);
  }
  if (event.kind != EventKind::kTimedOut && event.kind != EventKind::kStillWaiting)
    lock.Lock(event, losses_until_ns);
}

void ProcessLocks::LookForWait(const LockEvent& event, const LockState& lock,
                               uint64_t losses_until_ns) {
  const uint64_t duration_ns = event.time_ns - event.began_ns;
  const bool is_slow = duration_ns >= kSlowLockCallNs;
  const bool has_timed_out = event.kind == EventKind::kTimedOut;
  std::optional<LockState::Blocker> blocker = lock.EndedBlocker(event, event.began_ns);
  // A hold can also end unseen: when its thread dies, or just after the trace has stopped.
  if (is_slow || has_timed_out) {
    const auto present = lock.PresentBlocker(event, event.began_ns, losses_until_ns);
    if (present && (!blocker || present->overlap_ns > blocker->overlap_ns)) blocker = present;
  }
  if (blocker) {
    NoteWait({event, duration_ns, blocker->hold});
  } else if (is_slow || has_timed_out) {
    NoteWait({event, duration_ns});
  }
}

// To wait for a condition is not to wait for a lock. That begins when the thread is woken, which is
// no later than the last signal, and lasts while others keep the mutex.
void ProcessLocks::LookForWaitToRelock(const LockEvent& event, const LockState& lock,
                                       uint64_t losses_until_ns) {
  uint64_t woken_ns = event.timed_out_ns;
  if (event.condition != 0) {
    const auto signal = signals_.find(event.condition);
    if (signal == signals_.end() || signal->second <= losses_until_ns) return;
    woken_ns = signal->second;
  }
  if (woken_ns < event.began_ns) return;
  const std::optional<LockState::Blocker> blocker = lock.EndedBlocker(event, woken_ns);
  if (!blocker || blocker->overlap_ns < kWakeUpNs) return;
  NoteWait({event, std::min(lock.last_unlock_ns(), event.time_ns) - woken_ns, blocker->hold});
}

// One lock function may call another, as musl's do. The inner call ends first, and the outer one
// then takes its place. Calls that are still in progress come in any order.
void ProcessLocks::NoteWait(const Wait& wait) {
  const auto [last, is_first] = last_waits_.try_emplace(wait.event.thread.tid, wait);
  if (is_first) return;
  const LockEvent& before = last->second.event;
  const bool overlaps =
      before.address == wait.event.address && before.time_ns > wait.event.began_ns;
  if (!overlaps) AddToRow(last->second);
  if (!overlaps || wait.event.began_ns <= before.began_ns) last->second = wait;
}

void ProcessLocks::AddToRow(const Wait& wait) {
  const LockEvent& event = wait.event;
  if (!event.is_wanted) return;
  // A timed lock gives up only if the lock is held.
  const bool is_unexplained = !wait.holder && event.kind != EventKind::kTimedOut;
  RowKey key{event.address, event.stack, is_unexplained};
  if (rows_.size() >= kMaxRowsWithAddress && !rows_.contains(key)) std::get<0>(key).reset();
  const auto [found, is_new] = rows_.try_emplace(key);
  LockWaits& row = found->second;
  if (is_new) {
    row = {.pid = event.pid,
           .address = std::get<0>(key),
           .mode = event.mode,
           .stack = event.stack,
           .is_unexplained = is_unexplained};
  }
  row.durations.Add(1, wait.duration_ns, wait.duration_ns);
  row.total_ns += wait.duration_ns;
  if (event.kind == EventKind::kTimedOut) ++row.timed_out;
  if (event.kind == EventKind::kStillWaiting) ++row.still_waiting;
  if (!wait.holder) return;

  HolderTotals& holder = row.holders[wait.holder->stack];
  ++holder.count;
  holder.wait_ns += wait.duration_ns;
  if (wait.duration_ns < holder.longest_ns) return;
  holder.longest_ns = wait.duration_ns;
  holder.thread = wait.holder->thread;
}

void ProcessLocks::Sweep(uint64_t now_ns) {
  const auto size = [this] { return locks_.size() + signals_.size() + last_waits_.size(); };
  if (size() < 2 * size_after_sweep_ + kMinLocksBetweenSweeps) return;
  const auto is_old = [now_ns](uint64_t time_ns) { return time_ns + kIdleLockNs < now_ns; };
  boost::unordered::erase_if(locks_, [&](const auto& entry) {
    return !entry.second.is_held() && is_old(entry.second.last_unlock_ns());
  });
  boost::unordered::erase_if(signals_, [&](const auto& entry) { return is_old(entry.second); });
  boost::unordered::erase_if(last_waits_, [&](const auto& entry) {
    if (!is_old(entry.second.event.time_ns)) return false;
    AddToRow(entry.second);
    return true;
  });
  size_after_sweep_ = size();
}

void ProcessLocks::MoveTo(std::vector<LockWaits>& all) {
  for (const auto& [tid, wait] : last_waits_) AddToRow(wait);
  for (auto& [key, row] : rows_) {
    const auto name = row.address ? names_.find(*row.address) : names_.end();
    if (name != names_.end()) row.name = name->second;
    all.push_back(std::move(row));
  }
}

}  // namespace pmud
