// What has happened to one thread during its calls: when it had no CPU, and where it was sampled.
//
// A call is reported when it ends, and it may have begun long before. So events are kept for as
// long as a call that includes them may still arrive. Each event has a period, which changes only
// when no call is in progress. Once all calls up to some time have arrived, the periods that ended
// before that time can be dropped.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/why/scheduler_watch.h"

namespace pmud {

// One absence of a thread from its CPU, or one sample of it. A sample's three times are equal.
struct Episode {
  enum class Type { kSample, kPreemption, kWait, kStop };

  Type type = Type::kSample;
  // It was blocked until woken_ns, and then runnable.
  uint64_t start_ns = 0;
  uint64_t woken_ns = 0;
  uint64_t end_ns = 0;
  // The thread is blocked still.
  bool is_unfinished = false;
  // It is null for a preemption.
  std::shared_ptr<ThreadSnapshot> thread;
  // It is null if unknown.
  std::shared_ptr<ThreadSnapshot> waker;

  // The clock of the patch engine may be off by a microsecond, so an episode that overlaps a call
  // only at its edge is no part of it. This time decides.
  uint64_t middle_ns() const { return start_ns + (end_ns - start_ns) / 2; }
};

class ThreadTimeline {
 public:
  void Add(SchedulerEvent event);

  size_t size() const { return episodes_.size(); }
  // Episodes up to this time are no longer here.
  uint64_t dropped_until_ns() const { return dropped_until_ns_; }
  std::optional<uint64_t> exit_ns() const { return exit_ns_; }
  uint64_t oldest_period_start_ns() const {
    return period_starts_ns_.empty() ? 0 : period_starts_ns_.front();
  }

  bool HasEpisodesBetween(uint64_t from_ns, uint64_t to_ns) const;
  std::vector<Episode> EpisodesBetween(uint64_t from_ns, uint64_t to_ns) const;
  // If the thread left its CPU between these times and is not back, returns that much of its
  // absence.
  std::optional<Episode> AbsenceAtEnd(uint64_t from_ns, uint64_t to_ns) const;

  // Drops the periods that had ended by `time_ns`.
  void DropPeriodsBefore(uint64_t time_ns);
  // Removes the oldest episodes, though a call may still need them.
  std::vector<Episode> TakeOldest(size_t count);

 private:
  using Position = std::deque<Episode>::const_iterator;

  void NotePeriod(const SchedulerEvent& event);
  void BeginAbsence(SchedulerEvent event, Episode::Type type);
  void EndAbsence(const SchedulerEvent& event);
  Position FirstFrom(uint64_t time_ns) const;

  std::deque<Episode> episodes_;
  // The times at which a new period was first seen.
  std::deque<uint64_t> period_starts_ns_;
  std::optional<uint32_t> period_;
  uint64_t dropped_until_ns_ = 0;
  std::optional<uint64_t> exit_ns_;

  std::optional<Episode> absence_;
  uint32_t absence_number_ = 0;
  // The waker that came last since the thread last got a CPU.
  std::shared_ptr<ThreadSnapshot> waker_;
};

}  // namespace pmud
