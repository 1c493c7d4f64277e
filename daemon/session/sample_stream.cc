#include "daemon/session/sample_stream.h"

#include <algorithm>
#include <cstring>

#include "common/clock.h"
#include "common/text.h"

namespace pmud {
namespace {

static_assert(PMUD_UNKNOWN_COUNT == kUnknownCount);

constexpr size_t kMaxPendingFrames = size_t{1} << 20;
// With the 50 ms between looks at the ring, this keeps a sample's wait under 100 ms.
constexpr uint64_t kMaxGatherNs = 25 * kNsPerMs;

pmud_tally Sum(const std::vector<pmud_tally>& tallies) {
  pmud_tally sum{};
  for (const pmud_tally& tally : tallies) {
    sum.hits += tally.hits;
    sum.lost += tally.lost;
    sum.skipped += tally.skipped;
  }
  return sum;
}

uint64_t Kept(const pmud_tally& tally) {
  return tally.hits - std::min(tally.hits, tally.lost + tally.skipped);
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
      notices_(plan.notices) {}

bool SampleStream::HasRoom() const {
  return pending_.size() < kMaxSamplesPerFrame && pending_frames_.size() < kMaxPendingFrames;
}

bool SampleStream::OnHit(const RawHit& hit) {
  if (has_enough()) return ++surplus_ % kMaxSamplesPerFrame != 0;
  ++samples_;
  const auto end = static_cast<pb::StackEnd>(hit.head.stack_end);
  pending_.push_back({hit.head, 1, hit.frames.size(), end});
  for (const uint64_t count : hit.counts) pending_counts_.push_back(count);
  pending_frames_.insert(pending_frames_.end(), hit.frames.begin(), hit.frames.end());

  // The kernel opens a group after sending its first hit, so hashes arrive in about the order of
  // their groups. The surplus covers threads that race for the last ones.
  if (hit.head.stack_hash != 0 && stacks_by_hash_.size() < size_t{2} * PMUD_MAX_GROUPS &&
      !stacks_by_hash_.contains(hit.head.stack_hash)) {
    stacks_by_hash_[hit.head.stack_hash] = {{hit.frames.begin(), hit.frames.end()}, end};
  }
  unwalked_ = hit.copy;
  return unwalked_ == nullptr && HasRoom();
}

Task<bool> SampleStream::Gather() {
  const uint64_t deadline_ns = NowNs() + kMaxGatherNs;
  while (!source_.Read(*this)) {
    if (const StackCopy* copy = std::exchange(unwalked_, nullptr)) {
      Pending& hit = pending_.back();
      const size_t first_frame = pending_frames_.size();
      hit.stack_end = co_await unwinder_->Walk(static_cast<pid_t>(hit.head.pid), hit.head.time_ns,
                                               *copy, pending_frames_);
      hit.frame_count = pending_frames_.size() - first_frame;
      ++copied_;
    }
    if (!HasRoom() || has_enough() || NowNs() > deadline_ns) co_return false;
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

void SampleStream::Encode(const Pending& hit, std::span<const uint64_t> counts,
                          std::span<const uint32_t> frames) {
  const pmud_hit& head = hit.head;
  encoder_.Add({.time_ns = head.time_ns,
                .probe = head.probe,
                .pid = head.pid,
                .tid = head.tid,
                .cpu = static_cast<uint32_t>(head.cpu),
                .comm = {head.comm, strnlen(head.comm, sizeof head.comm)},
                .address = head.pc == 0 ? 0 : head.pc - plan_.probes[head.probe].moved_by,
                .count = hit.count,
                .counters = counts,
                .frames = frames,
                .stack_end = hit.stack_end});
}

Task<Result<>> SampleStream::SendGathered() {
  if (unwinder_ != nullptr) {
    if (unwinder_->frames().has_unnamed()) co_await unwinder_->frames().NameNewFrames(symbolizer_);
    for (std::string& notice : unwinder_->TakeNotices()) AddNotice(std::move(notice));
  }
  for (std::string& notice : std::exchange(notices_, {})) encoder_.AddNotice(std::move(notice));
  const size_t counter_count = plan_.capture.counters.size();
  std::span<const uint64_t> counts = pending_counts_;
  std::span<const uint32_t> frames = pending_frames_;
  for (const Pending& hit : pending_) {
    if (encoder_.full()) PMUD_CO_TRY(co_await SendFrame());
    Encode(hit, counts.first(counter_count), frames.first(hit.frame_count));
    counts = counts.subspan(counter_count);
    frames = frames.subspan(hit.frame_count);
  }
  pending_.clear();
  pending_counts_.clear();
  pending_frames_.clear();
  if (!encoder_.empty()) PMUD_CO_TRY(co_await SendFrame());
  co_return Ok{};
}

Task<Result<>> SampleStream::SendFrame() {
  PMUD_CO_TRY(encoder_.TakeFrame(*reply_.mutable_frame()));
  co_return co_await client_.Send(reply_);
}

uint64_t SampleStream::CountedInKernel(const Totals& totals) const {
  if (plan_.capture.output == PMUD_OUTPUT_TALLY) return Kept(Sum(totals.by_probe));
  uint64_t count = 0;
  for (const Group& group : totals.groups) count += group.totals.count;
  return count;
}

bool SampleStream::AccountsFor(const Totals& totals) const {
  return Kept(Sum(totals.by_probe)) == samples_ + surplus_ + CountedInKernel(totals);
}

void SampleStream::AddGroup(const Group& group, uint64_t time_ns) {
  Pending& pending = pending_.emplace_back();
  pending.head = {.time_ns = time_ns, .pid = group.key.pid, .probe = group.key.probe};
  std::memcpy(pending.head.comm, group.key.comm, sizeof group.key.comm);
  pending.count = group.totals.count;
  std::copy_n(group.totals.counters, plan_.capture.counters.size(),
              std::back_inserter(pending_counts_));
  if (const auto stack = stacks_by_hash_.find(group.key.stack_hash);
      stack != stacks_by_hash_.end()) {
    const std::vector<uint32_t>& frames = stack->second.frames;
    pending_frames_.insert(pending_frames_.end(), frames.begin(), frames.end());
    pending.frame_count = frames.size();
    pending.stack_end = stack->second.end;
  }
  samples_ += pending.count;
}

Task<Result<>> SampleStream::Finish(const Totals& totals) {
  const uint64_t end_ns = NowNs();
  for (const Group& group : totals.groups) AddGroup(group, end_ns);
  if (plan_.capture.output == PMUD_OUTPUT_TALLY) {
    for (uint32_t probe = 0; probe < totals.by_probe.size(); ++probe) {
      const uint64_t count = Kept(totals.by_probe[probe]);
      if (count > 0) AddGroup({.key = {.probe = probe}, .totals = {.count = count}}, end_ns);
    }
  }
  if (totals.unfollowed_children > 0) {
    AddNotice(fmt::format("{} could not be followed, so hits are missing. The limit is {} at once.",
                          Counted(totals.unfollowed_children, "descendant"),
                          WithCommas(PMUD_MAX_PROCESSES)));
  }
  if (unwinder_ != nullptr && unwinder_->mappings().fell_behind()) {
    AddNotice(
        "processes mapped code faster than pmud could keep track, so some stacks may be cut.");
  }
  PMUD_CO_TRY(co_await SendGathered());

  // A hit that is still on its way by now, in a thread that was preempted, counts as lost.
  const pmud_tally tally = Sum(totals.by_probe);
  pb::Summary& summary = *reply_.mutable_summary();
  summary.set_samples(samples_);
  summary.set_skipped(tally.skipped + surplus_);
  summary.set_hits(std::max<uint64_t>(tally.hits, samples_ + summary.skipped()));
  summary.set_lost(summary.hits() - samples_ - summary.skipped());
  summary.set_untraced_children(totals.untraced_children);
  summary.set_copied_stacks(copied_);
  summary.set_end_time_ns(end_ns);
  co_return co_await client_.Send(reply_);
}

}  // namespace pmud
