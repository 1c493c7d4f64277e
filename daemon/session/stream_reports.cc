// The part of SampleStream that accounts for the hits: ticks, tallies, progress and the summary.
#include <algorithm>

#include "common/clock.h"
#include "daemon/session/sample_stream.h"

namespace pmud {
namespace {

struct HitCounts {
  uint64_t hits = 0;
  uint64_t skipped = 0;
  uint64_t lost = 0;
};

HitCounts SumOverEngines(const TraceTotals& totals) {
  HitCounts sum;
  for (const Totals& engine : totals.by_engine) {
    sum.hits += engine.hits;
    sum.skipped += engine.skipped;
    sum.lost += engine.lost();
  }
  return sum;
}

// The minimum and maximum stay those of the whole trace. That is close enough, since a group's
// durations all lie in one narrow bucket. Those of a single call are known exactly.
GroupTotals GainSince(const GroupTotals& before, GroupTotals now) {
  now.count -= before.count;
  now.duration_ns -= before.duration_ns;
  const bool is_in_bucket = now.min_ns <= now.duration_ns && now.duration_ns <= now.max_ns;
  if (now.count == 1 && is_in_bucket) now.min_ns = now.max_ns = now.duration_ns;
  now.traps -= before.traps;
  now.single_steps -= before.single_steps;
  now.hooks -= before.hooks;
  now.sum -= before.sum;
  for (size_t i = 0; i < now.counters.size(); ++i) now.counters[i] -= before.counters[i];
  return now;
}

}  // namespace

bool SampleStream::AccountsFor(const TraceTotals& totals) const {
  uint64_t in_groups = 0;
  for (const Totals& engine : totals.by_engine) {
    for (const Group& group : engine.groups) in_groups += group.totals.count;
  }
  const HitCounts counts = SumOverEngines(totals);
  const uint64_t kept = counts.hits - std::min(counts.hits, counts.lost + counts.skipped);
  if (pairs_) return kept == pairs_->hits_added();
  return kept == single_hits_ + hits_past_limit_ + in_groups;
}

void SampleStream::AddGroups(const TraceTotals& totals, bool is_last) {
  const uint64_t now_ns = NowNs();
  for (size_t i = 0; i < totals.by_engine.size(); ++i) {
    Source& source = sources_[i];
    for (const Group& group : totals.by_engine[i].groups) {
      // The event that defines its stack may not have been drained yet. The group can wait for it.
      const uint64_t stack_id = group.key.stack_id;
      if (stack_id != 0 && !is_last && !source.stacks.Has(stack_id)) continue;
      GroupTotals& sent = source.sent_groups[group.key];
      if (group.totals.count <= sent.count) continue;

      const GroupTotals gain = GainSince(sent, group.totals);
      sent = group.totals;
      batch_.AddGroup(group.key, gain, now_ns);
      batch_.EndStack(source.stacks.Use(stack_id, batch_.frames()));
      grouped_hits_ += gain.count;
    }
  }
}

void SampleStream::AddLastNotices(const TraceTotals& totals) {
  for (const Totals& engine : totals.by_engine) {
    for (const Loss& loss : engine.losses) {
      if (!loss.notice.empty()) AddNotice(loss.notice);
    }
    for (const std::string& notice : engine.notices) AddNotice(notice);
  }
  for (const std::string& notice : totals.processes.notices) AddNotice(notice);
  if (explainer_ != nullptr) {
    if (std::optional<std::string> notice = explainer_->LastNotice()) AddNotice(*std::move(notice));
  }
  if (has_python()) {
    for (std::string& notice : unwinder_->python().LastNotices()) AddNotice(std::move(notice));
  }
  if (unwinder_ != nullptr && unwinder_->mappings().fell_behind()) {
    AddNotice(
        "processes mapped code faster than pmud could keep track, or a CPU came online, so some "
        "stacks may be cut.");
  }
}

pb::EngineShares SampleStream::EngineShares(const TraceTotals& totals) const {
  pb::EngineShares shares;
  for (size_t i = 0; i < totals.by_engine.size(); ++i) {
    const bool is_patch = sources_[i].engine->kind() == pb::ENGINE_PATCH;
    pb::EngineShares::Share& share = is_patch ? *shares.mutable_patch() : *shares.mutable_uprobe();
    share.set_functions(share.functions() + sources_[i].functions);
    share.set_hits(share.hits() + totals.by_engine[i].hits);
  }
  return shares;
}

// Hits that are still on their way are in none of these numbers.
pb::Summary SampleStream::SummaryOf(const TraceTotals& totals, uint64_t end_ns) const {
  const HitCounts counts = SumOverEngines(totals);
  pb::Summary summary;
  summary.set_samples(single_hits_ + grouped_hits_);
  summary.set_skipped(counts.skipped + hits_past_limit_ + (pairs_ ? pairs_->skipped() : 0));
  summary.set_lost(counts.lost + (pairs_ ? pairs_->lost() : 0));
  summary.set_hits(summary.samples() + summary.skipped() + summary.lost());
  summary.set_untraced_children(totals.processes.untraced_children);
  summary.set_late_processes(totals.processes.late_processes);
  summary.set_copied_stacks(copied_stacks_);
  summary.set_end_time_ns(end_ns);
  if (plan_.header.engine() == pb::ENGINE_PATCH) *summary.mutable_engines() = EngineShares(totals);
  return summary;
}

Task<Result<>> SampleStream::SendTick(const TraceTotals& totals, uint64_t read_at_ns) {
  AddGroups(totals, /*is_last=*/false);
  PMUD_CO_TRY(co_await SendGathered());
  reply_.mutable_tick()->set_time_ns(read_at_ns);
  reply_.mutable_tick()->set_lost(SumOverEngines(totals).lost);
  co_return co_await client_.Send(reply_);
}

Task<Result<>> SampleStream::SendTally(const TraceTotals& totals) {
  AddGroups(totals, /*is_last=*/false);
  PMUD_CO_TRY(co_await SendGathered());
  *reply_.mutable_tally() = SummaryOf(totals, NowNs());
  co_return co_await client_.Send(reply_);
}

void SampleStream::NoteGap() {
  if (progress_) progress_->NoteGap();
  if (pairs_) pairs_->NoteGap();
}

void SampleStream::NoteStop() {
  if (!stopped_ns_) stopped_ns_ = NowNs();
}

// Returns how many hits the engines have counted that have neither arrived nor been lost.
uint64_t SampleStream::FinishPairs(const TraceTotals& totals, uint64_t end_ns) {
  const HitCounts counts = SumOverEngines(totals);
  const uint64_t missing = counts.hits - std::min(counts.hits, counts.lost + pairs_->hits_added());
  if (reached_sample_limit()) return missing;
  pairs_->NoteLosses(counts.lost + missing, end_ns, end_ns);
  pairs_->Finish(stopped_ns_.value_or(end_ns), PairDeliverer());
  for (std::string& notice : pairs_->Notices()) AddNotice(std::move(notice));
  return missing;
}

// The totals were read after the last drain, so they have all the losses from before it.
Task<Result<>> SampleStream::SendProgress(const TraceTotals& totals) {
  progress_->NoteLosses(SumOverEngines(totals).lost, totals.processes.late_processes);
  const uint64_t complete_until_ns = std::min(stopped_ns_.value_or(UINT64_MAX), drained_up_to_ns());
  return SendProgressUntil(complete_until_ns, /*is_last=*/false);
}

Task<Result<>> SampleStream::SendProgressUntil(uint64_t complete_until_ns, bool is_last) {
  std::optional<pb::Progress> progress = co_await progress_->Take(complete_until_ns, is_last);
  if (!progress) co_return Ok{};
  encoder_.SetProgress(*std::move(progress));
  co_return co_await SendPacket();
}

Task<Result<>> SampleStream::SendSummary(const TraceTotals& totals) {
  const uint64_t end_ns = NowNs();
  const uint64_t missing_halves = pairs_ ? FinishPairs(totals, end_ns) : 0;
  AddGroups(totals, /*is_last=*/true);
  AddLastNotices(totals);
  PMUD_CO_TRY(co_await SendGathered());

  // A hit that is still on its way by now, in a thread that was preempted, counts as lost.
  pb::Summary summary = SummaryOf(totals, end_ns);
  const uint64_t not_lost = summary.samples() + summary.skipped();
  const uint64_t hits = pairs_ ? summary.hits() + missing_halves : SumOverEngines(totals).hits;
  summary.set_hits(std::max(hits, not_lost));
  summary.set_lost(summary.hits() - not_lost);
  if (progress_) {
    progress_->NoteLosses(summary.lost(), summary.late_processes());
    if (summary.skipped() > 0) progress_->NoteGap();
    PMUD_CO_TRY(co_await SendProgressUntil(stopped_ns_.value_or(end_ns), /*is_last=*/true));
  }
  *reply_.mutable_summary() = std::move(summary);
  co_return co_await client_.Send(reply_);
}

}  // namespace pmud
