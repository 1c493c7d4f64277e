// Adds up the counts and the groups that threads keep in their shared memory.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/agent_thread.h"
#include "daemon/engine/totals.h"

namespace pmud {

struct AgentSums {
  // In all the processes of a session together. At half of it the agents are told to send records.
  static constexpr size_t kMaxGroups = 1'500'000;

  struct KeyHash {
    size_t operator()(const GroupKey& key) const;
  };

  boost::unordered_flat_map<GroupKey, GroupTotals, KeyHash> groups;
  pmud_left_out left_out{};
  uint64_t hits_of_unknown_threads = 0;
  uint64_t queued_hits = 0;
  uint64_t damaged_hits = 0;

  // Adds one of the thread's two tables.
  void AddTable(const AgentThread& thread, size_t number, const AgentLayout& layout);
  // Adds both tables, and all else that the thread has counted.
  void AddThread(const AgentThread& thread, const AgentLayout& layout);

  Totals ToTotals() const;
};

// A number that no thread can have counted has been written over. It is read as 0, since
// it could overflow the sums of all the session's processes.
uint64_t ReadCount(const __u64& count);

pmud_group_table& TableOf(const AgentThread& thread, size_t number, const AgentLayout& layout);

}  // namespace pmud
