// Copies a thread's records from its two rings to the session's queue, in the order of their
// writing.
//
// The target may change a record at any time, so it is the copy that is checked. Once something is
// wrong, the rest of that ring is counted as lost, and reading goes on with what is written next.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "daemon/engine/patch/agent/agent_sums.h"
#include "daemon/engine/patch/agent/rule_tables.h"

namespace pmud {

class RingFollower {
 public:
  RingFollower(const AgentLayout& layout, const SessionRules& rules, RecordQueue& queue,
               AgentSums& sums)
      : layout_(layout), rules_(rules), queue_(queue), sums_(sums) {}

  bool HasRecords(const AgentThread& thread) const;

  // While the queue is full, records stay in the rings, and the agent counts those that find no
  // room. But the rings of a thread that is leaving are emptied, and their hits are counted as lost
  // here.
  enum class WhenFull { kLeave, kDrop };
  void CopyRecords(AgentThread& thread, WhenFull when_full);

  // Whether the session has about as many lasting stacks as it can keep.
  bool has_enough_stacks() const;

 private:
  // What some bytes that have been copied from a ring begin with.
  struct Scan {
    enum class Next { kNothing, kPartOfRecord, kEndOfRing, kOtherRing, kDamage };

    // These are about the valid records.
    size_t bytes = 0;
    size_t hits = 0;
    bool has_copied_stack = false;
    // What comes after them.
    Next next = Next::kNothing;
  };

  uint64_t UnreadBytes(const AgentThread& thread, size_t ring) const;
  bool FindNextRecord(AgentThread& thread) const;
  size_t CopySome(AgentThread& thread, bool drops);
  Scan ScanCopy(std::span<const char> copy);
  bool IsAcceptable(std::span<const char> record);
  void Consume(AgentThread& thread, uint64_t bytes) const;
  void SkipDamage(AgentThread& thread);

  const AgentLayout& layout_;
  const SessionRules& rules_;
  RecordQueue& queue_;
  AgentSums& sums_;
  boost::unordered_flat_set<uint64_t> lasting_stacks_;
  size_t lasting_frames_ = 0;
};

}  // namespace pmud
