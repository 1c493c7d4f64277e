// Gathers what the agents of a session leave in their shared memory.
//
// A thread's ring is small, and the session may be busy or may wait for its client. So the
// patcher's thread copies records into a larger queue, from which the session takes them. Nothing
// that a target has written is trusted: it can only make its own figures wrong.
#pragma once

#include "daemon/engine/patch/agent/ring_follower.h"
#include "daemon/engine/patch/agent/unfinished_call.h"

namespace pmud {

class Collector {
 public:
  // The references must outlive it.
  Collector(const AgentLayout& layout, const SessionRules& rules, size_t queue_bytes)
      : layout_(layout), rules_(rules), queue_(queue_bytes), rings_(layout, rules, queue_, sums_) {}

  RecordQueue& queue() { return queue_; }
  // The records of all the hits before this time have been put into the queue.
  uint64_t complete_up_to_ns() const { return complete_up_to_ns_; }

  // The patcher's thread uses the rest.

  // Call this once every thread has been collected from, in a round that began at this time.
  void EndRound(uint64_t began_ns);

  enum class Name { kReadAgain, kKeep };
  using WhenFull = RingFollower::WhenFull;
  // Empties the thread's rings and its full tables. Returns whether the rings had anything.
  bool Collect(AgentThread& thread, Name name, WhenFull when_full);
  // Adds the counts that Collect leaves in the thread's memory.
  void AddCounts(const AgentThread& thread, AgentSums& sums) const;
  void AddUnfinishedCall(const ThreadIdentity& thread, UnfinishedCall call);
  // Tells an agent what the daemon has no more room for.
  void TellOfLimits(pmud_control& agent) const;

  // Of all that has been collected, and of the threads that are gone.
  AgentSums& sums() { return sums_; }

 private:
  void EmptyFullTables(const AgentThread& thread);
  bool PassesSlowerThan(const UnfinishedCall& call);
  void Enqueue(const ThreadIdentity& thread, std::string_view record);

  const AgentLayout& layout_;
  const SessionRules& rules_;
  AgentSums sums_;
  RecordQueue queue_;
  RingFollower rings_;
  bool has_left_records_ = false;
  std::atomic<uint64_t> complete_up_to_ns_ = 0;
};

}  // namespace pmud
