// Gathers what the agents of a session leave in their shared memory.
//
// A thread's ring is small, and the session may be busy or may wait for its client. So the
// patcher's thread copies records into a larger queue, from which the session takes them. Nothing
// that a target has written is trusted: it can only make its own figures wrong.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/record_queue.h"
#include "daemon/engine/totals.h"

namespace pmud {

struct AgentThread {
  ThreadIdentity identity;
  pmud_thread* memory = nullptr;
  std::array<uint64_t, PMUD_RINGS> records_read{};
};

// The counts of some threads.
struct AgentSums {
  // The key has a pid, or 0, above the key of a pmud_agent_group.
  std::unordered_map<uint64_t, GroupTotals> groups;
  pmud_left_out left_out{};
  uint64_t hits_of_unknown_threads = 0;
  uint64_t queued_records = 0;
  uint64_t invalid_records = 0;

  Totals ToTotals() const;
};

class Collector {
 public:
  Collector(const AgentLayout& layout, const HitSettings& settings);

  RecordQueue& queue() { return queue_; }

  // The patcher's thread uses the rest.

  enum class Name { kReadAgain, kKeep };
  // Empties the thread's ring and its full tables. Returns whether the ring had anything.
  bool Collect(AgentThread& thread, Name name = Name::kReadAgain);
  // Adds the counts that Collect leaves in the thread's memory.
  void AddCounts(const AgentThread& thread, AgentSums& sums) const;
  // Reports a call that no hook will end.
  void AddUnfinishedCall(const ThreadIdentity& thread, const pmud_agent_record& call);

  // Of all that has been collected, and of the threads that are gone.
  AgentSums& sums() { return sums_; }

 private:
  bool CollectRing(AgentThread& thread, pmud_ring_number number, Name name);
  void AddTable(const pmud_group_table& table, pid_t pid, AgentSums& sums) const;
  uint64_t KeyFor(pid_t pid, uint32_t agent_key) const;
  void Enqueue(const ThreadIdentity& thread, std::span<const pmud_agent_record> records);

  const AgentLayout layout_;
  const bool by_pid_;
  AgentSums sums_;
  RecordQueue queue_;
};

}  // namespace pmud
