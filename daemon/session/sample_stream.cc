#include "daemon/session/sample_stream.h"

#include <algorithm>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/text.h"

namespace pmud {
namespace {

// With the 50 ms between looks at the ring, this keeps a sample's wait under 100 ms.
constexpr uint64_t kMaxGatherNs = 25 * kNsPerMs;

pmud_hit_counts Sum(const std::vector<pmud_hit_counts>& tallies) {
  pmud_hit_counts sum{};
  for (const pmud_hit_counts& tally : tallies) {
    sum.hits += tally.hits;
    sum.lost += tally.lost;
    sum.skipped += tally.skipped;
  }
  return sum;
}

uint64_t Kept(const pmud_hit_counts& tally) {
  return tally.hits - std::min(tally.hits, tally.lost + tally.skipped);
}

// The least and the most stay those of all time, which lie in the same narrow bucket.
pmud_group Since(pmud_group now, const pmud_group& before) {
  now.count -= before.count;
  now.duration_ns -= before.duration_ns;
  now.more_traps -= before.more_traps;
  now.steps -= before.steps;
  now.sum -= before.sum;
  for (size_t i = 0; i < kMaxCounters; ++i) now.counters[i] -= before.counters[i];
  return now;
}

}  // namespace

SampleStream::SampleStream(const TracePlan& plan, HitSource& source, Unwinder* unwinder,
                           SymbolizerClient& symbolizer, AsyncChannel& client)
    : plan_(plan),
      source_(source),
      unwinder_(unwinder),
      symbolizer_(symbolizer),
      client_(client),
      encoder_(plan.header, unwinder != nullptr ? unwinder->frames() : no_frames_),
      batch_(plan),
      notices_(plan.notices) {}

bool SampleStream::OnHit(const RawHit& hit) {
  if (has_enough()) return hit.names_stack() || ++surplus_ % kMaxSamplesPerPacket != 0;
  if (hit.ending != nullptr && hit.ending->ended == PMUD_ENDED_UNWOUND &&
      source_.MayHaveMissedExit(hit.head.time_ns)) {
    ++doubtful_;
    return true;
  }
  const uint64_t name = hit.head.stack_hash;
  const auto end = static_cast<pb::StackEnd>(hit.head.stack_end);
  if (name != 0 && hit.ending == nullptr && hit.copy == nullptr && !stacks_.Has(name)) {
    stacks_.Add(name, {{hit.frames.begin(), hit.frames.end()}, end});
  }
  if (!hit.names_stack()) {
    ++records_;
    batch_.AddHit(hit);
    batch_.frames().insert(batch_.frames().end(), hit.frames.begin(), hit.frames.end());
    batch_.EndStack(
        hit.ending != nullptr && unwinder_ != nullptr ? stacks_.Use(name, batch_.frames()) : end);
    if (hit.ending != nullptr && hit.ending->ended == PMUD_ENDED_RETURN)
      NoteDuration(hit.ending->duration_ns);
  }
  unwalked_ = hit.copy;
  if (unwalked_ != nullptr) unwalked_head_ = hit.head;
  return unwalked_ == nullptr && batch_.has_room();
}

// The kernel need not send a call that is faster than the slowest few.
void SampleStream::NoteDuration(uint64_t ns) {
  if (plan_.grouping.slowest() == 0) return;
  slowest_ns_.push(ns);
  if (slowest_ns_.size() > plan_.grouping.slowest()) slowest_ns_.pop();
  if (slowest_ns_.size() == plan_.grouping.slowest()) source_.SetSlowestFloor(slowest_ns_.top());
}

Task<> SampleStream::WalkCopy(const StackCopy& copy) {
  const pmud_hit& head = unwalked_head_;
  const bool is_named = head.type == PMUD_RECORD_COPIED_STACK;
  WalkedStack stack;
  stack.end = co_await unwinder_->Walk(static_cast<pid_t>(head.pid), head.time_ns, copy,
                                       is_named ? stack.frames : batch_.frames());
  if (is_named) {
    stacks_.Add(head.stack_hash, std::move(stack));
  } else {
    batch_.EndStack(stack.end);
  }
  ++copied_;
}

Task<bool> SampleStream::Gather() {
  const uint64_t deadline_ns = NowNs() + kMaxGatherNs;
  while (!source_.Read(*this)) {
    if (const StackCopy* copy = std::exchange(unwalked_, nullptr)) co_await WalkCopy(*copy);
    if (!batch_.has_room() || has_enough() || NowNs() > deadline_ns) co_return false;
  }
  co_return true;
}

Task<Result<bool>> SampleStream::Advance() {
  const uint64_t began_ns = NowNs();
  const bool read_all = co_await Gather();
  if (read_all && unwinder_ != nullptr) unwinder_->mappings().HitsReadUpTo(began_ns);
  PMUD_CO_TRY(co_await SendGathered());
  co_return read_all;
}

Task<Result<>> SampleStream::SendGathered() {
  if (unwinder_ != nullptr) {
    if (unwinder_->frames().has_unnamed()) co_await unwinder_->frames().NameNewFrames(symbolizer_);
    for (std::string& notice : unwinder_->TakeNotices()) AddNotice(std::move(notice));
  }
  for (std::string& notice : symbolizer_.TakeNotices()) AddNotice(std::move(notice));
  for (std::string& notice : std::exchange(notices_, {})) encoder_.AddNotice(std::move(notice));
  while (!batch_.MoveTo(encoder_)) PMUD_CO_TRY(co_await SendPacket());
  if (!encoder_.empty()) PMUD_CO_TRY(co_await SendPacket());
  co_return Ok{};
}

Task<Result<>> SampleStream::SendPacket() {
  PMUD_CO_TRY(encoder_.TakePacket(*reply_.mutable_frame()));
  co_return co_await client_.Send(reply_);
}

std::vector<Group> SampleStream::GroupsOf(const Totals& totals) const {
  if (plan_.instrumentation.settings.output != PMUD_OUTPUT_TALLY) return totals.groups;
  std::vector<Group> groups;
  for (uint32_t probe = 0; probe < totals.by_probe.size(); ++probe) {
    groups.push_back({.key = {.probe = probe}, .totals = {.count = Kept(totals.by_probe[probe])}});
  }
  return groups;
}

bool SampleStream::AccountsFor(const Totals& totals) const {
  uint64_t counted = 0;
  for (const Group& group : GroupsOf(totals)) counted += group.totals.count;
  return Kept(Sum(totals.by_probe)) == records_ + surplus_ + doubtful_ + counted;
}

void SampleStream::AddGroups(const Totals& totals, bool is_last) {
  const uint64_t now_ns = NowNs();
  for (const Group& group : GroupsOf(totals)) {
    const uint64_t stack = group.key.stack_hash;
    // The record that names its stack may still be in the ring.
    if (stack != 0 && !is_last && !stacks_.Has(stack)) continue;
    std::string key;
    AppendBytes(key, group.key);
    pmud_group& sent = sent_groups_[key];
    if (group.totals.count <= sent.count) continue;
    const Group added{group.key, Since(group.totals, std::exchange(sent, group.totals))};
    batch_.AddGroup(added, now_ns);
    batch_.EndStack(stacks_.Use(stack, batch_.frames()));
    counted_ += added.totals.count;
  }
}

Task<Result<>> SampleStream::Tick(const Totals& totals) {
  AddGroups(totals, false);
  PMUD_CO_TRY(co_await SendGathered());
  reply_.mutable_tick();
  co_return co_await client_.Send(reply_);
}

void SampleStream::AddLastNotices(const Totals& totals) {
  if (totals.calls_without_room > 0) {
    AddNotice(fmt::format("lost {} for lack of room. The limit is {} under way at once.",
                          Counted(totals.calls_without_room, "call"),
                          WithCommas(MaxCalls(plan_.instrumentation))));
  }
  if (doubtful_ > 0) {
    AddNotice(fmt::format("lost {} that may have returned while the probes were out.",
                          Counted(doubtful_, "call")));
  }
  if (totals.calls_not_ended > 0) {
    AddNotice(fmt::format("lost {} without a return, because the kernel failed to report them.",
                          Counted(totals.calls_not_ended, "call")));
  }
  if (totals.calls_too_deep > 0) {
    AddNotice(fmt::format(
        "lost {}, because the kernel nests at most 64 uretprobes. Leave out --uretprobe.",
        Counted(totals.calls_too_deep, "call")));
  }
  if (totals.calls_not_timed > 0) {
    AddNotice(
        fmt::format("--slower-than left out {} that may have been slow, but ended without a return "
                    "that could be timed.",
                    Counted(totals.calls_not_timed, "call")));
  }
  if (totals.unfollowed_children > 0) {
    AddNotice(fmt::format("{} could not be followed, so hits are missing. The limit is {} at once.",
                          Counted(totals.unfollowed_children, "descendant"),
                          WithCommas(PMUD_MAX_PROCESSES)));
  }
  if (totals.trap_deaths > 0) {
    AddNotice(fmt::format(
        "{} of the traced processes and their children died of SIGTRAP, probably because of a "
        "probe. A program that copies its code, as for "
        "huge pages or to hook a function, copies the probe's breakpoint too, and dies there. Run "
        "it without that setting, or probe a file that it does not copy.",
        WithCommas(totals.trap_deaths)));
  }
  if (totals.privileged_execs > 0) {
    AddNotice(
        fmt::format("tracing ended at {} of a program that is privileged, or that you may not "
                    "read. Only root can go on there.",
                    Counted(totals.privileged_execs, "exec")));
  }
  if (unwinder_ != nullptr && unwinder_->mappings().fell_behind()) {
    AddNotice(
        "processes mapped code faster than pmud could keep track, or a CPU came online, so some "
        "stacks may be cut.");
  }
}

pb::Summary SampleStream::SummaryOf(const Totals& totals, uint64_t end_ns) const {
  const pmud_hit_counts tally = Sum(totals.by_probe);
  pb::Summary summary;
  summary.set_samples(records_ + counted_);
  summary.set_skipped(tally.skipped + surplus_);
  summary.set_lost(tally.lost + doubtful_);
  summary.set_hits(summary.samples() + summary.skipped() + summary.lost());
  summary.set_untraced_children(totals.untraced_children);
  summary.set_late_processes(totals.late_processes);
  summary.set_copied_stacks(copied_);
  summary.set_end_time_ns(end_ns);
  return summary;
}

Task<Result<>> SampleStream::SendTally(const Totals& totals) {
  AddGroups(totals, false);
  PMUD_CO_TRY(co_await SendGathered());
  *reply_.mutable_tally() = SummaryOf(totals, NowNs());
  co_return co_await client_.Send(reply_);
}

Task<Result<>> SampleStream::Finish(const Totals& totals) {
  const uint64_t end_ns = NowNs();
  AddGroups(totals, true);
  AddLastNotices(totals);
  PMUD_CO_TRY(co_await SendGathered());

  // A hit that is still on its way by now, in a thread that was preempted, counts as lost.
  pb::Summary& summary = *reply_.mutable_summary() = SummaryOf(totals, end_ns);
  const uint64_t accounted = summary.samples() + summary.skipped();
  summary.set_hits(std::max<uint64_t>(Sum(totals.by_probe).hits, accounted) +
                   totals.calls_not_ended);
  summary.set_lost(summary.hits() - accounted);
  co_return co_await client_.Send(reply_);
}

}  // namespace pmud
