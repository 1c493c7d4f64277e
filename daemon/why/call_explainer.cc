#include "daemon/why/call_explainer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "common/text.h"

namespace pmud {
namespace {

static_assert(int{PMUD_WATCHED_WITH_LOSS} == pb::Why::STATE_LOST &&
              int{PMUD_WATCHED_ON_ONE_OF_ITS_THREADS} == pb::Why::STATE_NOT_ONE_THREAD);

// A copy takes a few kilobytes, and the mappings that its walk needs are kept for two seconds.
constexpr size_t kMaxUnwalkedStacks = 32'768;
constexpr uint64_t kMaxUnwalkedNs = kNsPerSecond;
// A thread may be preempted while it reports a call, which holds up the calls of others too.
constexpr uint64_t kLateCallNs = 20 * kNsPerMs;
// The calls that a thread's exit has ended are found and reported some time after it.
constexpr uint64_t kLateExitNs = 5 * kNsPerSecond;

// The parts of a call must add up to it exactly, whatever its engine's clock does.
Episode CutTo(const CallToExplain& call, Episode episode) {
  for (uint64_t* time_ns : {&episode.start_ns, &episode.woken_ns, &episode.end_ns})
    *time_ns = std::clamp(*time_ns, call.start_ns, call.end_ns);
  return episode;
}

// The thread that an interrupt happens to find has nothing to do with what the interrupt wakes.
bool IsBystander(const SchedulerEvent& event) {
  return event.type == SchedulerEvent::Type::kWoken &&
         event.snapshot->kernel_stack->context != KernelStack::Context::kThread;
}

}  // namespace

CallExplainer::CallExplainer(SchedulerWatch& watch, Unwinder* unwinder, uint32_t max_stack,
                             Rights rights)
    : watch_(watch),
      unwinder_(unwinder),
      max_stack_(max_stack),
      rights_(std::move(rights)),
      take_event_(std::bind_front(&CallExplainer::TakeEvent, this)) {}

void CallExplainer::ReadAhead() {
  if (events_since_tidying_ < kMaxUnwalkedStacks) ReadEvents();
}

void CallExplainer::ReadEvents() { watch_.Drain(take_event_); }

void CallExplainer::TakeEvent(SchedulerEvent event) {
  ++events_since_tidying_;
  if (event.snapshot && event.snapshot->saved_stack) {
    if (IsBystander(event)) {
      event.snapshot->saved_stack.reset();
    } else {
      unwalked_.push_back(event.snapshot);
    }
  }
  if (event.type == SchedulerEvent::Type::kExited && !threads_.contains(event.tid)) return;
  std::unique_ptr<ThreadHistory>& history = threads_[event.tid];
  if (!history) history = std::make_unique<ThreadHistory>();
  history->timeline.Add(std::move(event));
}

CallExplainer::ThreadHistory* CallExplainer::HistoryOf(uint32_t tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : found->second.get();
}

pb::Why::State CallExplainer::StateOf(const CallToExplain& call,
                                      const ThreadHistory* history) const {
  if (call.watched != PMUD_WATCHED_WHOLLY) return static_cast<pb::Why::State>(call.watched);
  // Only a thread itself can tell whether a loss was its own, and it does so as a call returns.
  if (call.is_in_progress && watch_.losses().last_ns >= call.start_ns) return pb::Why::STATE_LOST;
  if (history == nullptr) return pb::Why::STATE_KNOWN;
  if (call.start_ns <= std::max(history->timeline.dropped_until_ns(), history->dropped_until_ns))
    return pb::Why::STATE_LOST;
  const std::optional<AddedUp>& added_up = history->added_up;
  if (!added_up || call.start_ns > added_up->last_ns || call.end_ns <= added_up->first_ns)
    return pb::Why::STATE_KNOWN;
  const bool includes_all = call.start_ns <= added_up->first_ns && call.end_ns > added_up->last_ns;
  return includes_all ? pb::Why::STATE_KNOWN : pb::Why::STATE_TOO_LONG;
}

bool CallExplainer::HasSomethingToSay(const CallToExplain& call) {
  ReadEvents();
  const ThreadHistory* history = HistoryOf(call.tid);
  if (StateOf(call, history) != pb::Why::STATE_KNOWN) return true;
  if (history == nullptr) return false;
  if (call.is_in_progress || (history->added_up && call.start_ns <= history->added_up->last_ns))
    return true;
  return history->timeline.HasEpisodesBetween(call.start_ns, call.end_ns);
}

Task<WhyToEncode> CallExplainer::Explain(CallToExplain call) {
  const ThreadHistory* history = HistoryOf(call.tid);
  const pb::Why::State state = StateOf(call, history);
  if (state == pb::Why::STATE_LOST) ++unknown_calls_;
  if (state != pb::Why::STATE_KNOWN || history == nullptr) co_return WhyToEncode{.state = state};

  std::vector<Episode> episodes = history->timeline.EpisodesBetween(call.start_ns, call.end_ns);
  if (call.is_in_progress) {
    std::optional<Episode> last = history->timeline.AbsenceAtEnd(call.start_ns, call.end_ns);
    if (last) episodes.push_back(*std::move(last));
  }
  co_await WalkStacks(episodes);

  EpisodeSum sum;
  const std::optional<AddedUp>& added_up = history->added_up;
  if (added_up && call.start_ns <= added_up->first_ns && call.end_ns > added_up->last_ns)
    sum = added_up->sum;
  for (Episode& episode : episodes) sum.Add(CutTo(call, std::move(episode)));
  co_return std::move(sum).Finish(call.start_ns);
}

Task<> CallExplainer::WalkStacks(const std::vector<Episode>& episodes) {
  for (const Episode& episode : episodes) {
    if (episode.thread && episode.thread->saved_stack) co_await Walk(*episode.thread);
    if (episode.waker && episode.waker->saved_stack) co_await Walk(*episode.waker);
  }
}

Task<> CallExplainer::Walk(ThreadSnapshot& snapshot) {
  const std::unique_ptr<SavedStack> saved = std::move(snapshot.saved_stack);
  const auto pid = static_cast<pid_t>(snapshot.pid);
  if (!snapshot.is_traced) {
    if (pid == getpid() || (rights_.is_confined() && !rights_.MayTrace(pid).ok())) co_return;
    unwinder_->mappings().LearnOfStranger(pid, snapshot.time_ns);
  }
  StackCopy copy;
  for (const std::shared_ptr<const StackChunk>& chunk : saved->chunks)
    copy.AddChunk({snapshot.time_ns, chunk->address}, chunk->words);
  copy.SetHit(snapshot.time_ns, saved->registers.data());
  const Unwinder::WalkOptions options{.max_stack = max_stack_, .is_at_probe = false};
  snapshot.stack.end =
      co_await unwinder_->Walk(pid, snapshot.time_ns, copy, snapshot.stack.frames, options);
}

Task<> CallExplainer::Tidy(uint64_t arrived_until_ns) {
  watch_.Maintain();
  ReadEvents();
  events_since_tidying_ = 0;
  DropEndedPeriods(arrived_until_ns - std::min(arrived_until_ns, kLateCallNs));
  co_await WalkOldStacks();

  size_t episodes = 0;
  std::vector<ThreadHistory*> histories;
  for (const auto& [tid, history] : threads_) {
    episodes += history->timeline.size();
    histories.push_back(history.get());
  }
  const auto size_of = [](const ThreadHistory* history) { return history->timeline.size(); };
  while (episodes > kMaxEpisodes) {
    ThreadHistory& largest = *std::ranges::max(histories, {}, size_of);
    episodes -= (largest.timeline.size() + 1) / 2;
    co_await AddUpOldest(largest);
  }
}

void CallExplainer::DropEndedPeriods(uint64_t time_ns) {
  boost::unordered::erase_if(threads_, [time_ns](const auto& tid_and_history) {
    const std::optional<uint64_t> exit_ns = tid_and_history.second->timeline.exit_ns();
    return exit_ns && *exit_ns + kLateExitNs < time_ns;
  });
  for (const auto& [tid, history] : threads_) {
    history->timeline.DropPeriodsBefore(time_ns);
    const std::optional<AddedUp>& added_up = history->added_up;
    if (!added_up || added_up->last_ns >= history->timeline.oldest_period_start_ns()) continue;
    history->dropped_until_ns = added_up->last_ns;
    history->added_up.reset();
  }
}

Task<> CallExplainer::WalkOldStacks() {
  const uint64_t now_ns = NowNs();
  while (!unwalked_.empty()) {
    const std::shared_ptr<ThreadSnapshot> oldest = unwalked_.front().lock();
    if (oldest && oldest->saved_stack) {
      const bool can_wait =
          unwalked_.size() <= kMaxUnwalkedStacks && oldest->time_ns + kMaxUnwalkedNs > now_ns;
      if (can_wait) break;
      co_await Walk(*oldest);
    }
    unwalked_.pop_front();
  }
}

// Adds up the older half of the thread's episodes.
Task<> CallExplainer::AddUpOldest(ThreadHistory& history) {
  const std::vector<Episode> oldest =
      history.timeline.TakeOldest((history.timeline.size() + 1) / 2);
  co_await WalkStacks(oldest);
  if (!history.added_up) history.added_up = {.first_ns = oldest.front().start_ns};
  history.added_up->last_ns = oldest.back().middle_ns();
  for (const Episode& episode : oldest) history.added_up->sum.Add(episode);
}

std::optional<std::string> CallExplainer::LastNotice() const {
  if (unknown_calls_ == 0) return std::nullopt;
  return fmt::format(
      "--why has no answer for {}, because the scheduler's events came too fast. Raise --buffer.",
      Counted(unknown_calls_, "call"));
}

}  // namespace pmud
