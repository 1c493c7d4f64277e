#include "daemon/why/thread_timeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/clock.h"

namespace pmud {
namespace {

// A waker can come while a thread is still on its way off its CPU, but not long before that.
constexpr uint64_t kMaxEarlyWakeNs = kNsPerMs;

}  // namespace

void ThreadTimeline::Add(SchedulerEvent event) {
  using enum SchedulerEvent::Type;
  switch (event.type) {
    case kBlocked:
      return BeginAbsence(std::move(event), Episode::Type::kWait);
    case kStopped:
      return BeginAbsence(std::move(event), Episode::Type::kStop);
    case kPreempted:
      return BeginAbsence(std::move(event), Episode::Type::kPreemption);
    case kWoken:
      waker_ = std::move(event.snapshot);
      return;
    case kResumed:
      return EndAbsence(event);
    case kSampled:
      NotePeriod(event);
      episodes_.push_back({.start_ns = event.time_ns,
                           .woken_ns = event.time_ns,
                           .end_ns = event.time_ns,
                           .thread = std::move(event.snapshot)});
      return;
    case kExited:
      exit_ns_ = event.time_ns;
      period_.reset();
      return;
  }
}

void ThreadTimeline::NotePeriod(const SchedulerEvent& event) {
  // If it had exited, then this is a new thread with the same id.
  exit_ns_.reset();
  if (period_ != event.period) period_starts_ns_.push_back(event.time_ns);
  period_ = event.period;
}

void ThreadTimeline::BeginAbsence(SchedulerEvent event, Episode::Type type) {
  NotePeriod(event);
  absence_number_ = event.absence;
  absence_ = {.type = type, .start_ns = event.time_ns, .thread = std::move(event.snapshot)};
}

// If the two ends do not match, events were lost, and the calls around them say so themselves.
void ThreadTimeline::EndAbsence(const SchedulerEvent& event) {
  std::optional<Episode> absence = std::exchange(absence_, std::nullopt);
  std::shared_ptr<ThreadSnapshot> waker = std::exchange(waker_, nullptr);
  if (!absence || event.absence != absence_number_) return;
  absence->end_ns = std::max(event.time_ns, absence->start_ns);
  if (absence->type == Episode::Type::kPreemption) {
    absence->woken_ns = absence->start_ns;
  } else if (waker && waker->time_ns + kMaxEarlyWakeNs >= absence->start_ns) {
    absence->woken_ns = std::clamp(waker->time_ns, absence->start_ns, absence->end_ns);
    absence->waker = std::move(waker);
  } else {
    absence->woken_ns = absence->end_ns;
  }
  episodes_.push_back(*std::move(absence));
}

ThreadTimeline::Position ThreadTimeline::FirstFrom(uint64_t time_ns) const {
  return std::ranges::lower_bound(episodes_, time_ns, {}, &Episode::middle_ns);
}

bool ThreadTimeline::HasEpisodesBetween(uint64_t from_ns, uint64_t to_ns) const {
  if (episodes_.empty() || episodes_.back().end_ns < from_ns) return false;
  const auto first = FirstFrom(from_ns);
  return first != episodes_.end() && first->middle_ns() < to_ns;
}

std::vector<Episode> ThreadTimeline::EpisodesBetween(uint64_t from_ns, uint64_t to_ns) const {
  return {FirstFrom(from_ns), FirstFrom(to_ns)};
}

std::optional<Episode> ThreadTimeline::AbsenceAtEnd(uint64_t from_ns, uint64_t to_ns) const {
  // The thread may have come back since that time.
  const auto next = FirstFrom(to_ns);
  std::optional<Episode> absence = next != episodes_.end() ? *next : absence_;
  if (!absence || absence->start_ns < from_ns || absence->start_ns >= to_ns) return std::nullopt;
  if (next == episodes_.end()) {
    const bool is_woken = waker_ && waker_->time_ns >= absence->start_ns;
    absence->woken_ns = is_woken ? waker_->time_ns : to_ns;
    if (absence->type == Episode::Type::kPreemption) absence->woken_ns = absence->start_ns;
    if (is_woken) absence->waker = waker_;
  }
  absence->end_ns = to_ns;
  absence->is_unfinished = absence->woken_ns >= to_ns;
  if (absence->is_unfinished) absence->woken_ns = to_ns;
  return absence;
}

void ThreadTimeline::DropPeriodsBefore(uint64_t time_ns) {
  // A period has ended by the time that the next one starts.
  while (period_starts_ns_.size() > 1 && period_starts_ns_[1] <= time_ns)
    period_starts_ns_.pop_front();
  while (!episodes_.empty() && episodes_.front().start_ns < oldest_period_start_ns()) {
    dropped_until_ns_ = episodes_.front().middle_ns();
    episodes_.pop_front();
  }
}

std::vector<Episode> ThreadTimeline::TakeOldest(size_t count) {
  const auto end = episodes_.begin() + static_cast<ptrdiff_t>(count);
  std::vector<Episode> oldest(std::make_move_iterator(episodes_.begin()),
                              std::make_move_iterator(end));
  episodes_.erase(episodes_.begin(), end);
  return oldest;
}

}  // namespace pmud
