#include "daemon/engine/uprobe/calls/call_keeper.h"

#include <algorithm>
#include <atomic>

#include "common/clock.h"
#include "common/text.h"
#include "daemon/bpf/map_sizes.h"
#include "daemon/engine/uprobe/calls/open_calls.h"
#include "daemon/engine/uprobe/kernel/call_table.h"

namespace pmud {

Task<> CallKeeper::ReviewIfDue() {
  if (verdicts_.empty() && NowNs() > next_review_ns_) co_await Review(/*is_last=*/false);
}

Task<> CallKeeper::ReviewForTheLastTime() { return Review(/*is_last=*/true); }

Task<> CallKeeper::Review(bool is_last) {
  constexpr uint64_t kMinIntervalNs = 500 * kNsPerMs;
  // A review of very many calls is slow, so the pause after one is at least this many times as
  // long.
  constexpr uint64_t kMinPauseFactor = 20;
  const uint64_t began_ns = NowNs();
  Result<std::vector<pmud_verdict>> found;
  const std::function<void()> review = [&] {
    found = ReviewOpenCalls(programs_, threads_, is_last);
    if (is_last) programs_.Mute();
  };
  co_await workers_.Run(review);
  if (found.ok()) {
    verdicts_.insert(verdicts_.end(), found->begin(), found->end());
  } else if (is_last) {
    // After any other failure, the next review finds the same calls.
    host_.AddNotice(fmt::format("calls that did not return may be missing, even from the count: {}",
                                found.error().message));
  }
  const uint64_t took_ns = NowNs() - began_ns;
  next_review_ns_ = NowNs() + std::max(kMinIntervalNs, kMinPauseFactor * took_ns);
}

bool CallKeeper::Drain(RingReader& ring, EventSink& sink) {
  CarryOutVerdicts();
  sink_ = &sink;
  const bool is_ring_empty = ring.Drain(*this);
  return is_ring_empty && verdicts_.empty();
}

void CallKeeper::CarryOutVerdicts() {
  // Each takes a system call, on the thread that all sessions share.
  constexpr int kMaxAtOnce = 4096;
  for (int i = 0; i < kMaxAtOnce && !verdicts_.empty(); ++i) {
    const pmud_verdict& verdict = verdicts_.front();
    const Result<bool> was_reported = EndCall(programs_, verdict);
    if (!was_reported.ok()) {
      // The call stays in its table. The next review will find it again, unless this was the last.
      if (programs_.is_muted()) unreported_calls_.insert(verdict.serial);
    } else if (*was_reported) {
      unreported_calls_.erase(verdict.serial);
    } else {
      return;  // The ring has to be read first.
    }
    verdicts_.pop_front();
  }
}

EventSink::Next CallKeeper::OnHit(const Hit& hit) {
  if (hit.call_end == nullptr) return sink_->OnHit(hit);
  const CallEnd& end = *hit.call_end;
  const bool may_have_returned =
      end.how == PMUD_ENDED_UNWOUND && hit.header.time_ns < placement_.complete_since_ns();
  // Past the limit on samples the session skips every call, however it ended.
  if (may_have_returned && !host_.reached_sample_limit()) {
    ++doubtful_calls_;
    return Next::kKeepReading;
  }
  if (end.how == PMUD_ENDED_RETURN) NoteDuration(end.duration_ns);
  return sink_->OnHit(hit);
}

EventSink::Next CallKeeper::OnStackDefinition(const HitHeader& header, const HitStack& stack) {
  return sink_->OnStackDefinition(header, stack);
}

// The kernel only counts a call that is quicker than all of the slowest few, and does not send it.
void CallKeeper::NoteDuration(uint64_t duration_ns) {
  const size_t wanted = plan_.settings.slowest_calls;
  if (wanted == 0) return;
  slowest_ns_.push(duration_ns);
  if (slowest_ns_.size() > wanted) slowest_ns_.pop();
  if (slowest_ns_.size() == wanted)
    std::atomic_ref(programs_.state().slowest_floor_ns) = slowest_ns_.top();
}

void CallKeeper::AddLosses(uint64_t lost_in_kernel, Totals& totals) const {
  pmud_state& state = programs_.state();
  // The kernel's total was read earlier than these two parts of it, so they may be ahead of it.
  const uint64_t without_room =
      std::min<uint64_t>(std::atomic_ref(state.calls_without_room), lost_in_kernel);
  const uint64_t too_deep =
      std::min<uint64_t>(std::atomic_ref(state.calls_too_deep), lost_in_kernel - without_room);
  totals.losses.push_back({.count = lost_in_kernel - without_room - too_deep});

  if (without_room > 0) {
    totals.losses.push_back(
        {without_room,
         fmt::format("lost {} for lack of room. The limit is {} under way at once.",
                     Counted(without_room, "call"), WithCommas(MaxOpenCalls(plan_.rights)))});
  }
  if (doubtful_calls_ > 0) {
    totals.losses.push_back(
        {doubtful_calls_, fmt::format("lost {} that may have returned while the probes were out.",
                                      Counted(doubtful_calls_, "call"))});
  }
  const uint64_t unreported = unreported_calls_.size();
  if (unreported > 0) {
    // The kernel counts a call when it reports it, so it has not counted these.
    totals.hits += unreported;
    totals.losses.push_back(
        {unreported,
         fmt::format("lost {} without a return, because the kernel failed to report them.",
                     Counted(unreported, "call"))});
  }
  if (too_deep > 0) {
    totals.losses.push_back(
        {too_deep,
         fmt::format(
             "lost {}, because the kernel nests at most 64 uretprobes. Leave out --uretprobe.",
             Counted(too_deep, "call"))});
  }

  const uint64_t not_timed = std::atomic_ref(state.calls_not_timed);
  if (not_timed > 0) totals.notices.push_back(NoticeOfUntimedCalls(not_timed));
}

}  // namespace pmud
