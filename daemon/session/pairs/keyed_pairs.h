// Pairs the hits of two SPECs by their keys, for --key.
//
// The two hits of a pair may be in different threads, and so arrive in either order. Hits therefore
// wait until the engines have delivered everything from before them, and are then taken in the
// order of their times.
//
// If both the end of one pair and the beginning of the next with that key were lost, the two halves
// that remain would make one false pair. An engine only counts its losses, so all that is known of
// one is that it came between two readings of that count. Every pair that was open in such a time
// is counted as lost.
//
//   HeldHit* begin = pairs.Add(hit);           // For each hit. The caller fills in the stack.
//   pairs.NoteLosses(lost, counted_ns, now_ns);  // After each drain.
//   pairs.PairUpTo(drained_up_to_ns, deliver);
//   ...
//   pairs.Finish(stop_ns, deliver);
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <list>
#include <string_view>

#include "daemon/plan/trace_plan.h"
#include "daemon/session/pairs/held_hit.h"

namespace pmud {

class KeyedPairs {
 public:
  struct Limits {
    // Past either of these two, the oldest open pair is reported as pending.
    size_t open_pairs = 1'000'000;
    size_t open_bytes = size_t{256} << 20;
    // Past this, the hits that wait for their turn are lost.
    size_t waiting_bytes = size_t{256} << 20;
  };

  // It gets a whole pair in the form of a call, and the hit that began it, which has its stack.
  using Deliver = std::function<void(const Hit& pair, const HeldHit& begin)>;

  // `plan` must have `keyed`, and must outlive this.
  KeyedPairs(const TracePlan& plan, const Limits& limits);

  // Returns null unless the hit's stack is needed. The result is valid until the next call.
  HeldHit* Add(const Hit& hit);

  // `lost` is the engines' count since the trace began. It has every hit that was lost before
  // `counted_ns`, and it was read before `now_ns`.
  void NoteLosses(uint64_t lost, uint64_t counted_ns, uint64_t now_ns);
  // Says that hits may have been missed since the last NoteLosses, without being counted.
  void NoteGap() { has_new_gap_ = true; }

  // Every hit from before that time must have been added, or counted in NoteLosses.
  void PairUpTo(uint64_t time_ns, const Deliver& deliver);
  // Pairs the hits that remain, and reports the pairs that are still open.
  void Finish(uint64_t stop_ns, const Deliver& deliver);

  uint64_t hits_added() const { return hits_added_; }
  // These two count pairs that were not delivered.
  uint64_t skipped() const { return skipped_; }
  uint64_t lost() const { return in_gaps_ + begins_without_key_; }
  // What the user should know at the end.
  std::vector<std::string> Notices() const;

 private:
  // Hits may have been lost in this time.
  struct Gap {
    uint64_t from_ns;
    uint64_t to_ns;
  };
  using OpenPairs = std::list<HeldHit>;

  bool IsBegin(const HitHeader& header) const { return header.probe < pairing_.first_end; }
  std::optional<std::string> KeyOf(const Hit& hit) const;
  void CountLastHit();
  void DropWaitingHits();
  void ReachTime(uint64_t time_ns);
  void Open(HeldHit begin, const Deliver& deliver);
  // Returns whether the pair was free of gaps, and so ended as `end` says.
  bool Close(OpenPairs::iterator pair, const CallEnd& end, const Deliver& deliver);
  void DeliverIfWanted(HeldHit& begin, const CallEnd& end, const Deliver& deliver);
  bool PassesSlowerThan(const CallEnd& end);

  const TracePlan& plan_;
  const KeyedPairing pairing_;
  const Limits limits_;

  std::vector<HeldHit> waiting_;
  // It covers the first `counted_hits_` of those. The last may have yet to get its stack.
  size_t waiting_bytes_ = 0;
  size_t counted_hits_ = 0;

  // The oldest is first. The keys of the index point into these.
  OpenPairs open_;
  boost::unordered_flat_map<std::string_view, OpenPairs::iterator> open_by_key_;
  size_t open_bytes_ = 0;

  uint64_t lost_by_engines_ = 0;
  uint64_t last_counted_ns_ = 0;
  bool has_new_gap_ = false;
  // Those that the pairing has yet to reach, and the latest end of those that it has reached.
  std::deque<Gap> gaps_ahead_;
  std::optional<uint64_t> gaps_until_ns_;

  std::vector<uint64_t> seen_by_probe_;  // for --sample
  uint64_t hits_added_ = 0;
  uint64_t skipped_ = 0;
  uint64_t in_gaps_ = 0;
  uint64_t begins_without_key_ = 0;
  uint64_t ends_without_key_ = 0;
  uint64_t ends_without_begin_ = 0;
  uint64_t closed_ = 0;
  uint64_t replaced_ = 0;
  uint64_t pushed_out_ = 0;
  uint64_t left_open_ = 0;
  uint64_t not_timed_ = 0;
};

}  // namespace pmud
