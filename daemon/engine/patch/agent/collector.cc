#include "daemon/engine/patch/agent/collector.h"

#include <algorithm>
#include <cstring>

#include "daemon/engine/patch/agent/record_check.h"

namespace pmud {

void Collector::EmptyFullTables(const AgentThread& thread) {
  for (size_t number = 0; number < 2; ++number) {
    pmud_group_table& table = TableOf(thread, number, layout_);
    if (ReadShared(table.is_full) == 0) continue;
    sums_.AddTable(thread, number, layout_);
    table.used = 0;
    std::ranges::fill(table.index, 0);
    std::memset(&table + 1, 0, layout_.settings.table_bytes - sizeof table);
    std::atomic_ref(table.is_full).store(0, std::memory_order_release);
  }
}

bool Collector::Collect(AgentThread& thread, Name name, WhenFull when_full) {
  // Reading a page that the thread has never touched would allocate it.
  if (ReadShared(thread.memory->has_hits) == 0) return false;
  if (layout_.has_tables()) EmptyFullTables(thread);
  if (!rings_.HasRecords(thread)) return false;
  if (name == Name::kReadAgain) thread.identity.ReadComm();
  rings_.CopyRecords(thread, when_full);
  if (queue_.is_full()) has_left_records_ = true;
  return true;
}

void Collector::EndRound(uint64_t began_ns) {
  if (!std::exchange(has_left_records_, false)) complete_up_to_ns_ = began_ns;
}

void Collector::AddCounts(const AgentThread& thread, AgentSums& sums) const {
  sums.AddThread(thread, layout_);
}

void Collector::TellOfLimits(pmud_control& agent) const {
  if (rings_.has_enough_stacks()) std::atomic_ref(agent.wants_no_lasting_stacks) = 1;
  if (sums_.groups.size() > AgentSums::kMaxGroups / 2)
    std::atomic_ref(agent.wants_no_new_groups) = 1;
}

bool Collector::PassesSlowerThan(const UnfinishedCall& call) {
  const pmud_agent_settings& settings = layout_.settings;
  if (settings.slower_than_ns == 0) return true;
  const uint64_t age_ns = __uint128_t{call.end_tsc - call.entry.start} * settings.ns_per_tick >> 32;
  if (age_ns <= settings.slower_than_ns) return false;
  const bool has_lasted = call.how == PMUD_ENDED_PENDING || call.how == PMUD_ENDED_EXIT;
  if (!has_lasted) ++sums_.left_out.calls_not_timed;
  return has_lasted;
}

void Collector::Enqueue(const ThreadIdentity& thread, std::string_view record) {
  std::ranges::copy(record, queue_.Room().begin());
  queue_.Push(thread, record.size());
}

void Collector::AddUnfinishedCall(const ThreadIdentity& thread, UnfinishedCall call) {
  if (!IsValidRecord(ToRecord(call, layout_), layout_, rules_)) return;
  if (!PassesSlowerThan(call) || !FinishDetails(call, thread.pid, layout_)) {
    if (!queue_.is_full()) Enqueue(thread, RecordOfUnusedValues(call, layout_));
  } else if (queue_.is_full()) {
    ++sums_.left_out.ring_was_full;
  } else {
    ++sums_.queued_hits;
    Enqueue(thread, ToRecord(call, layout_));
  }
}

}  // namespace pmud
