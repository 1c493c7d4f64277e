#include "daemon/why/episode_sum.h"

#include <unistd.h>

#include <algorithm>
#include <functional>

#include "daemon/why/wait_kinds.h"

namespace pmud {
namespace {

// More are kept than are sent, since only the end shows which are the largest.
constexpr size_t kMaxKeptWaits = 10 * kMaxWaitsPerCall;
constexpr size_t kMaxKeptActivities = 2 * kMaxActivitiesPerCall;

// The patch engine interrupts a wait to stop the thread, and a process ends all its waits as it
// exits.
bool IsOnlyInterrupting(const ThreadSnapshot& waker, const Episode& episode) {
  static const auto own_pid = static_cast<uint32_t>(getpid());
  if (episode.type != Episode::Type::kWait) return false;
  if (waker.pid == own_pid) return true;
  return waker.pid == episode.thread->pid && SyscallName(waker.syscall) == "exit_group";
}

pb::Wait::Waker KindOfWaker(const Episode& episode, pb::Wait::Kind kind) {
  if (episode.is_unfinished) return pb::Wait::WAKER_NONE_YET;
  const ThreadSnapshot* waker = episode.waker.get();
  if (waker == nullptr) return pb::Wait::WAKER_UNKNOWN;
  switch (waker->kernel_stack->context) {
    case KernelStack::Context::kUnknown:
      return pb::Wait::WAKER_UNKNOWN;
    case KernelStack::Context::kInterrupt:
      return pb::Wait::WAKER_INTERRUPT;
    case KernelStack::Context::kThread:
      break;
  }
  if (IsOnlyInterrupting(*waker, episode)) return pb::Wait::WAKER_NONE_YET;
  // A signal is how some programs wake each other, but it releases no lock.
  if (kind == pb::Wait::KIND_LOCK && waker->kernel_stack->is_sending_signal)
    return pb::Wait::WAKER_UNKNOWN;
  return waker->is_hidden ? pb::Wait::WAKER_HIDDEN : pb::Wait::WAKER_THREAD;
}

WaitCause CauseOf(const Episode& episode) {
  const ThreadSnapshot& thread = *episode.thread;
  WaitCause cause{.kernel_stack = &thread.kernel_stack->functions, .stack = thread.stack};
  // A stopped thread is not waiting for whatever system call the stop has interrupted.
  if (episode.type == Episode::Type::kWait) {
    cause.kind = KindOfWait(thread);
    cause.syscall = SyscallName(thread.syscall);
  }
  cause.waker = KindOfWaker(episode, cause.kind);
  if (cause.waker != pb::Wait::WAKER_THREAD) return cause;
  cause.waker_pid = episode.waker->pid;
  cause.waker_tid = episode.waker->tid;
  cause.waker_comm = episode.waker->comm;
  cause.waker_stack = episode.waker->stack;
  return cause;
}

}  // namespace

void EpisodeSum::Add(const Episode& episode) {
  why_.runnable_ns += episode.end_ns - episode.woken_ns;
  if (episode.type == Episode::Type::kSample) {
    AddSample(*episode.thread);
  } else if (episode.woken_ns > episode.start_ns) {
    AddWait(episode);
  }
}

void EpisodeSum::AddSample(const ThreadSnapshot& thread) {
  ActivityPlace place{KernelActivityOf(thread), thread.stack};
  if (samples_.size() == kMaxKeptActivities && !samples_.contains(place)) {
    ++why_.omitted_samples;
    return;
  }
  ++samples_[std::move(place)];
}

void EpisodeSum::AddWait(const Episode& episode) {
  WaitCause cause = CauseOf(episode);
  const uint64_t duration_ns = episode.woken_ns - episode.start_ns;
  why_.blocked_ns[cause.kind] += duration_ns;
  if (waits_.size() == kMaxKeptWaits && !waits_.contains(cause)) {
    ++why_.omitted_waits;
    return;
  }
  Waits& waits = waits_[std::move(cause)];
  waits.duration_ns += duration_ns;
  ++waits.count;
  waits.spans.push_back({episode.start_ns, duration_ns});
  ++span_count_;
  if (span_count_ > kMaxKeptWaits + kMaxSpansPerCall) KeepLongestSpans();
}

void EpisodeSum::KeepLongestSpans() {
  if (span_count_ <= kMaxSpansPerCall) return;
  std::vector<uint64_t> lengths;
  for (const auto& [cause, waits] : waits_) {
    for (const WaitSpan& span : waits.spans) lengths.push_back(span.duration_ns);
  }
  const auto first_dropped = lengths.begin() + kMaxSpansPerCall;
  std::ranges::nth_element(lengths, first_dropped, std::greater());
  const auto is_short = [&](const WaitSpan& span) { return span.duration_ns <= *first_dropped; };
  for (auto& [cause, waits] : waits_) span_count_ -= std::erase_if(waits.spans, is_short);
}

WhyToEncode EpisodeSum::Finish(uint64_t call_start_ns) && {
  KeepLongestSpans();
  while (!waits_.empty()) {
    auto entry = waits_.extract(waits_.begin());
    Waits& waits = entry.mapped();
    for (WaitSpan& span : waits.spans) span.start_ns -= call_start_ns;
    why_.waits.push_back(
        {std::move(entry.key()), waits.duration_ns, waits.count, std::move(waits.spans)});
  }
  std::ranges::stable_sort(why_.waits, std::greater(), &WaitToEncode::duration_ns);
  for (; why_.waits.size() > kMaxWaitsPerCall; why_.waits.pop_back())
    why_.omitted_waits += why_.waits.back().count;

  for (const auto& [place, samples] : samples_) why_.profile.push_back({place, samples});
  std::ranges::stable_sort(why_.profile, std::greater(), &ActivityToEncode::samples);
  for (; why_.profile.size() > kMaxActivitiesPerCall; why_.profile.pop_back())
    why_.omitted_samples += why_.profile.back().samples;
  return std::move(why_);
}

}  // namespace pmud
