// Puts the lock events of a trace in the order of their times, and gives each to its process.
//
// Threads report on their own, so an event is held back until a Progress says that all those before
// it have come.
#pragma once

#include <map>
#include <vector>

#include "client/locks/process_locks.h"

namespace pmud {

class WaitFinder {
 public:
  void Add(const LockEvent& event) {
    held_.push_back(event);
    if (held_.size() >= kMaxHeldEvents) HandleSomeEarly();
  }
  void OnProgress(const pb::Progress& progress);
  // Says that something happened to a lock at this time, but not what.
  void OnUnknownEvent(uint64_t time_ns);

  // Returns the totals, with the longest first. `summary` is null if the trace was cut short.
  std::vector<LockWaits> Finish(const pb::Summary* summary);

  // Whether anything is missing, so that waits may be too.
  bool has_losses() const { return losses_until_ns_ > 0; }

 private:
  // A daemon that cannot keep up may not complete any time for long.
  static constexpr size_t kMaxHeldEvents = size_t{1} << 21;

  void Sort();
  void HandleUntil(uint64_t time_ns);
  void HandleSomeEarly();
  void EndProcess(uint32_t pid);

  std::vector<LockEvent> held_;
  size_t sorted_count_ = 0;
  // The names of locks wait too, since an exec before them would make them mean other addresses.
  std::vector<pb::Progress::Variable> held_names_;
  uint64_t losses_until_ns_ = 0;
  std::map<uint32_t, ProcessLocks> processes_;  // By pid.
  std::vector<LockWaits> rows_;
};

}  // namespace pmud
