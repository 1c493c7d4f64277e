#include "daemon/session/pairs/keyed_pairs.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "abi/hash.h"
#include "common/bytes.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/engine/end_ops.h"
#include "daemon/engine/totals.h"
#include "trace/model.h"

namespace pmud {
namespace {

uint64_t TimeOf(const HeldHit& hit) { return hit.header.time_ns; }

CallEnd EndAt(uint64_t time_ns, pmud_ended how, const HeldHit& begin) {
  return {.how = how, .duration_ns = time_ns - std::min(time_ns, TimeOf(begin))};
}

}  // namespace

KeyedPairs::KeyedPairs(const TracePlan& plan, const Limits& limits)
    : plan_(plan), pairing_(*plan.keyed), limits_(limits), seen_by_probe_(pairing_.first_end) {}

// The key is each probe's first field. Addresses and descriptors mean nothing to another process.
std::optional<std::string> KeyedPairs::KeyOf(const Hit& hit) const {
  const pb::Field& field = plan_.header.probes(static_cast<int>(hit.header.probe)).fields(0);
  const bool is_known =
      hit.values != nullptr && field.missing().empty() && (hit.values->unknown & 1) == 0;
  if (!is_known) return std::nullopt;
  std::string key;
  AppendBytes(key, hit.header.pid);
  if (!IsBlob(field)) {
    AppendBytes(key, hit.values->slots[0]);
    return key;
  }
  // The register has the length. It differs if the text was cut, or if a part of it was lost.
  const std::string_view text = hit.blobs.empty() ? std::string_view() : hit.blobs[0];
  if (text.size() != hit.values->slots[0]) return std::nullopt;
  key += text;
  return key;
}

HeldHit* KeyedPairs::Add(const Hit& hit) {
  ++hits_added_;
  CountLastHit();
  if (waiting_bytes_ > limits_.waiting_bytes) DropWaitingHits();
  const bool is_begin = IsBegin(hit.header);
  std::optional<std::string> key = KeyOf(hit);
  if (!key) {
    ++(is_begin ? begins_without_key_ : ends_without_key_);
    return nullptr;
  }
  HeldHit& held = waiting_.emplace_back(HeldHit{.header = hit.header, .key = *std::move(key)});
  if (!is_begin) return nullptr;
  held.values.resize(pmud_detail_words(0, plan_.instrumentation.settings.kept_registers));
  std::memcpy(held.values.data(), hit.values, held.values.size() * sizeof(uint64_t));
  held.blobs.assign(std::make_move_iterator(hit.blobs.begin()),
                    std::make_move_iterator(hit.blobs.end()));
  return &held;
}

void KeyedPairs::CountLastHit() {
  if (counted_hits_ < waiting_.size()) waiting_bytes_ += waiting_.back().CountBytes();
  counted_hits_ = waiting_.size();
}

void KeyedPairs::DropWaitingHits() {
  const auto [first, last] = std::ranges::minmax_element(waiting_, {}, TimeOf);
  const Gap gap{TimeOf(*first), TimeOf(*last)};
  gaps_ahead_.insert(std::ranges::upper_bound(gaps_ahead_, gap.from_ns, {}, &Gap::from_ns), gap);
  in_gaps_ +=
      std::ranges::count_if(waiting_, [&](const HeldHit& hit) { return IsBegin(hit.header); });
  waiting_.clear();
  waiting_bytes_ = 0;
  counted_hits_ = 0;
}

void KeyedPairs::NoteLosses(uint64_t lost, uint64_t counted_ns, uint64_t now_ns) {
  if (lost > lost_by_engines_ || has_new_gap_) {
    const auto place = std::ranges::upper_bound(gaps_ahead_, last_counted_ns_, {}, &Gap::from_ns);
    gaps_ahead_.insert(place, {last_counted_ns_, now_ns});
  }
  lost_by_engines_ = std::max(lost_by_engines_, lost);
  last_counted_ns_ = counted_ns;
  has_new_gap_ = false;
}

void KeyedPairs::ReachTime(uint64_t time_ns) {
  while (!gaps_ahead_.empty() && gaps_ahead_.front().from_ns <= time_ns) {
    gaps_until_ns_ = std::max(gaps_until_ns_.value_or(0), gaps_ahead_.front().to_ns);
    gaps_ahead_.pop_front();
  }
}

void KeyedPairs::PairUpTo(uint64_t time_ns, const Deliver& deliver) {
  CountLastHit();
  // Hits are large, so their addresses are sorted. Equal times keep the order of their arrival.
  std::vector<HeldHit*> due;
  for (HeldHit& hit : waiting_) {
    if (TimeOf(hit) < time_ns) due.push_back(&hit);
  }
  std::ranges::stable_sort(due, {}, [](const HeldHit* hit) { return TimeOf(*hit); });

  for (HeldHit* hit : due) {
    waiting_bytes_ -= hit->CountBytes();
    ReachTime(TimeOf(*hit));
    if (IsBegin(hit->header)) {
      Open(std::move(*hit), deliver);
      continue;
    }
    const auto found = open_by_key_.find(hit->key);
    if (found == open_by_key_.end()) {
      ++ends_without_begin_;
      continue;
    }
    const OpenPairs::iterator pair = found->second;
    const bool is_closed = Close(pair, EndAt(TimeOf(*hit), PMUD_ENDED_RETURN, *pair), deliver);
    if (is_closed) ++closed_;
  }
  std::erase_if(waiting_, [time_ns](const HeldHit& hit) { return TimeOf(hit) < time_ns; });
  counted_hits_ = waiting_.size();
}

// If two pairs were open with one key, nothing would tell which of them an end belongs to.
void KeyedPairs::Open(HeldHit begin, const Deliver& deliver) {
  const uint64_t now_ns = TimeOf(begin);
  const auto give_up = [&](OpenPairs::iterator pair, uint64_t& count) {
    const bool is_closed = Close(pair, EndAt(now_ns, PMUD_ENDED_PENDING, *pair), deliver);
    if (is_closed) ++count;
  };
  if (const auto earlier = open_by_key_.find(begin.key); earlier != open_by_key_.end())
    give_up(earlier->second, replaced_);
  while (!open_.empty() && (open_.size() >= limits_.open_pairs || open_bytes_ > limits_.open_bytes))
    give_up(open_.begin(), pushed_out_);

  open_bytes_ += begin.CountBytes();
  open_.push_back(std::move(begin));
  open_by_key_.emplace(open_.back().key, std::prev(open_.end()));
}

bool KeyedPairs::Close(OpenPairs::iterator pair, const CallEnd& end, const Deliver& deliver) {
  open_bytes_ -= pair->CountBytes();
  open_by_key_.erase(pair->key);
  const bool is_in_gap = gaps_until_ns_ && TimeOf(*pair) <= *gaps_until_ns_;
  if (is_in_gap) {
    ++in_gaps_;
  } else {
    DeliverIfWanted(*pair, end, deliver);
  }
  open_.erase(pair);
  return !is_in_gap;
}

bool KeyedPairs::PassesSlowerThan(const CallEnd& end) {
  if (pairing_.slower_than_ns == 0) return true;
  if (end.how == PMUD_ENDED_EXIT) ++not_timed_;
  return end.duration_ns > pairing_.slower_than_ns;
}

// The steps are in the order in which an engine takes them for a call.
void KeyedPairs::DeliverIfWanted(HeldHit& begin, const CallEnd& end, const Deliver& deliver) {
  const uint32_t probe = begin.header.probe;
  if (pairing_.sample_every > 1 &&
      !pmud_is_sampled(seen_by_probe_[probe]++, pairing_.sample_every)) {
    ++skipped_;
    return;
  }
  if (!PassesSlowerThan(end)) return;
  const Instrumentation& instrumentation = plan_.instrumentation;
  const pmud_op_range at_end = instrumentation.sites[probe].action.program.at_end;
  pmud_values values;
  std::memcpy(&values, begin.values.data(), begin.values.size() * sizeof(uint64_t));
  const bool passes = at_end.count == 0 ||
                      RunEndOps(std::span(instrumentation.ops).subspan(at_end.first, at_end.count),
                                begin.header, end, instrumentation.settings.kept_registers, values);
  if (!passes) return;
  deliver({.header = begin.header, .values = &values, .blobs = begin.blobs, .call_end = &end},
          begin);
}

void KeyedPairs::Finish(uint64_t stop_ns, const Deliver& deliver) {
  PairUpTo(UINT64_MAX, deliver);
  ReachTime(UINT64_MAX);
  std::map<uint32_t, bool> has_exited;
  while (!open_.empty()) {
    const uint32_t pid = open_.front().header.pid;
    if (!has_exited.contains(pid)) has_exited[pid] = HasExited(static_cast<pid_t>(pid));
    // It is not known when the process exited, so such a pair has no age.
    const CallEnd end = has_exited[pid] ? CallEnd{.how = PMUD_ENDED_EXIT}
                                        : EndAt(stop_ns, PMUD_ENDED_PENDING, open_.front());
    const bool is_closed = Close(open_.begin(), end, deliver);
    if (is_closed) ++left_open_;
  }
}

std::vector<std::string> KeyedPairs::Notices() const {
  std::vector<std::string> notices;
  const auto add = [&](uint64_t count, std::string_view noun, std::string_view rest) {
    if (count > 0) notices.push_back(fmt::format("{} {}", Counted(count, noun), rest));
  };
  add(left_open_, "pair", "had not closed when the trace or the process ended.");
  add(replaced_, "pair",
      "had not closed when the same key began another, and ended as pending. If requests overlap, "
      "choose a --key that tells them apart.");
  add(pushed_out_, "pair",
      fmt::format("ended as pending to make room. The limit is {} open at once, in {} MB.",
                  WithCommas(limits_.open_pairs), limits_.open_bytes >> 20));
  add(in_gaps_, "pair",
      "counted as lost for being open while hits were lost, since one may have been an end.");
  add(begins_without_key_, "pair", "counted as lost for a key that could not be read.");
  add(ends_without_key_, "hit", "of --until closed nothing, as the key could not be read.");
  add(ends_without_begin_, "hit",
      closed_ > 0 ? "of --until had no open pair. That began before the trace, or was left out."
                  : "of --until had no open pair, and no pair closed. Do --key and --until-key "
                    "give the same value?");
  if (not_timed_ > 0) notices.push_back(NoticeOfUntimedCalls(not_timed_));
  return notices;
}

}  // namespace pmud
