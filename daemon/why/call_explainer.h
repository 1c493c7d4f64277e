// Says where the time of each call went, by joining the scheduler's events to it.
//
// An engine reports a call with its thread and its two times. All of that thread's events in
// between were sent before the call ended, so they are there to be read by the time that it
// arrives:
//
//   if (explainer.HasSomethingToSay(call)) why = co_await explainer.Explain(call);
//   ...
//   co_await explainer.Tidy(all_calls_have_arrived_up_to_ns);
//
// A stack is walked only when a call needs it, so the waits of the calls that are not kept cost the
// daemon little.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "abi/hits.h"
#include "daemon/access/rights.h"
#include "daemon/async/task.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/why/episode_sum.h"
#include "daemon/why/scheduler_watch.h"
#include "daemon/why/thread_timeline.h"

namespace pmud {

struct CallToExplain {
  uint32_t tid = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  // It has not returned, and `end_ns` is when it was last known to be in progress.
  bool is_in_progress = false;
  pmud_watched watched = PMUD_WATCHED_WHOLLY;
};

class CallExplainer {
 public:
  // A session keeps this many episodes one by one. Past that it adds up the oldest.
  static constexpr size_t kMaxEpisodes = 100'000;

  // `unwinder` is null if `max_stack` is 0.
  CallExplainer(SchedulerWatch& watch, Unwinder* unwinder, uint32_t max_stack, Rights rights);

  // Reads events ahead of their calls, as far as there is room. Any task may call this at any time.
  void ReadAhead();

  // The rest is for one task.
  // If this is false, the call ran all the time, and was never sampled.
  bool HasSomethingToSay(const CallToExplain& call);
  Task<WhyToEncode> Explain(CallToExplain call);
  // Keeps the memory bounded. All calls that ended before `arrived_until_ns` have arrived.
  Task<> Tidy(uint64_t arrived_until_ns);

  // Returns what the user should know at the end of the trace, if anything.
  std::optional<std::string> LastNotice() const;

 private:
  // The oldest episodes of a long period. They serve only the calls that include them all.
  struct AddedUp {
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;
    EpisodeSum sum;
  };
  struct ThreadHistory {
    ThreadTimeline timeline;
    std::optional<AddedUp> added_up;
    // Episodes up to this time are gone from `added_up`.
    uint64_t dropped_until_ns = 0;
  };

  void ReadEvents();
  void TakeEvent(SchedulerEvent event);
  ThreadHistory* HistoryOf(uint32_t tid);
  pb::Why::State StateOf(const CallToExplain& call, const ThreadHistory* history) const;
  Task<> WalkStacks(const std::vector<Episode>& episodes);
  Task<> Walk(ThreadSnapshot& snapshot);
  void DropEndedPeriods(uint64_t time_ns);
  Task<> WalkOldStacks();
  Task<> AddUpOldest(ThreadHistory& history);

  SchedulerWatch& watch_;
  Unwinder* const unwinder_;
  const uint32_t max_stack_;
  const Rights rights_;
  const std::function<void(SchedulerEvent)> take_event_;

  // A history stays where it is while a task waits.
  boost::unordered_flat_map<uint32_t, std::unique_ptr<ThreadHistory>> threads_;
  // The snapshots that have had a stack to walk, oldest first.
  std::deque<std::weak_ptr<ThreadSnapshot>> unwalked_;
  size_t events_since_tidying_ = 0;
  uint64_t unknown_calls_ = 0;
};

}  // namespace pmud
