#include "daemon/engine/patch/agent/agent_sums.h"

#include <algorithm>
#include <cstring>

#include "common/text.h"
#include "daemon/engine/under_notices.h"

namespace pmud {
namespace {

// Returns nothing if no agent would have made this key.
std::optional<GroupKey> KeyOf(const pmud_agent_group& group, const AgentLayout& layout) {
  const pmud_agent_settings& settings = layout.settings;
  const pmud_agent_key_details& details = group.key_details;
  const uint32_t below_probe = group.key % (1 << PMUD_KEY_PROBE_SHIFT);
  GroupKey key{.probe = group.key >> PMUD_KEY_PROBE_SHIFT,
               .duration_bucket = below_probe % (1 << PMUD_KEY_ENDING_SHIFT),
               .ended = static_cast<pmud_ended>(below_probe >> PMUD_KEY_ENDING_SHIFT)};
  if (key.probe >= layout.probe_count || details.tail_caller_plus_one > layout.probe_count)
    return std::nullopt;
  if (settings.has_details == 0) return key;
  if (layout.probes[key.probe].program.needs_records != 0) return std::nullopt;

  if (settings.by_stack != 0) key.stack_id = details.stack_id | 1;
  if (details.tail_caller_plus_one != 0) key.tail_caller = details.tail_caller_plus_one - 1;
  std::memcpy(key.comm.data(), details.comm, key.comm.size());
  for (size_t i = 0; i < settings.key_values; ++i)
    key.values[i] = {.number = details.values[i], .is_unknown = details.unknown[i] != 0};
  return key;
}

void AddGroup(const pmud_agent_group& group, GroupTotals& totals) {
  const uint64_t min_ns = std::min(group.min_ns, group.max_ns);
  totals.min_ns = totals.count == 0 ? min_ns : std::min(totals.min_ns, min_ns);
  totals.max_ns = std::max<uint64_t>(totals.max_ns, group.max_ns);
  totals.count += group.count;
  totals.duration_ns += group.duration_ns;
  totals.hooks += group.hooks;
  totals.sum += group.sum;
  for (size_t i = 0; i < totals.counters.size(); ++i) totals.counters[i] += group.counters[i];
}

// Each thread has tables of its own, so the agent's keys need not say whose they are.
GroupKey WithThread(GroupKey key, const AgentThread& thread, const AgentLayout& layout) {
  if (layout.by_pid) key.pid = thread.identity.pid;
  if (layout.by_tid) key.tid = thread.identity.tid;
  if (layout.by_cgroup) key.cgroup = thread.identity.cgroup;
  return key;
}

void AddLoss(Totals& totals, uint64_t count, std::string_view cause) {
  if (count > 0)
    totals.losses.push_back({count, fmt::format("lost {} {}", Counted(count, "hit"), cause)});
}

}  // namespace

size_t AgentSums::KeyHash::operator()(const GroupKey& key) const {
  uint64_t hash =
      pmud_mix(key.probe, uint64_t{key.duration_bucket} << 32 | uint64_t{key.ended} << 24);
  hash = pmud_mix(hash, key.stack_id + key.cgroup + key.pid + (uint64_t{key.tid} << 32));
  for (const GroupKey::KeyValue& value : key.values) hash = pmud_mix(hash, value.number);
  return pmud_mix(hash, std::hash<std::string_view>()({key.comm.data(), key.comm.size()}));
}

uint64_t ReadCount(const __u64& count) {
  constexpr uint64_t kMaxCount = uint64_t{1} << 50;
  const uint64_t number = ReadShared(count);
  return number <= kMaxCount ? number : 0;
}

pmud_group_table& TableOf(const AgentThread& thread, size_t number, const AgentLayout& layout) {
  const pmud_agent_settings& settings = layout.settings;
  return *thread.PartAt<pmud_group_table>(settings.tables_offset + number * settings.table_bytes);
}

void AgentSums::AddTable(const AgentThread& thread, size_t number, const AgentLayout& layout) {
  const pmud_group_table& table = TableOf(thread, number, layout);
  const size_t used = std::min<size_t>(ReadShared(table.used), PMUD_AGENT_GROUPS);
  for (size_t index = 0; index < used; ++index) {
    const char* shared =
        reinterpret_cast<const char*>(&table + 1) + index * layout.settings.group_bytes;
    // The count is read first, so that the other totals cover at least as many hits.
    const uint64_t count = ReadCount(reinterpret_cast<const pmud_agent_group*>(shared)->count);
    pmud_agent_group group{};
    std::memcpy(&group, shared, layout.settings.group_bytes);
    group.count = count;

    std::optional<GroupKey> key = KeyOf(group, layout);
    if (count == 0 || !key) continue;
    key = WithThread(*key, thread, layout);
    if (groups.size() >= kMaxGroups && !groups.contains(*key)) {
      left_out.ring_was_full += count;
    } else {
      AddGroup(group, groups[*key]);
    }
  }
}

void AgentSums::AddThread(const AgentThread& thread, const AgentLayout& layout) {
  // Reading a page that the thread has never touched would allocate it.
  if (ReadShared(thread.memory->has_hits) == 0) return;
  const pmud_left_out& own = thread.memory->left_out;
  left_out.skipped += ReadCount(own.skipped);
  left_out.ring_was_full += ReadCount(own.ring_was_full);
  left_out.in_signal_handler += ReadCount(own.in_signal_handler);
  left_out.calls_without_room += ReadCount(own.calls_without_room);
  left_out.calls_not_timed += ReadCount(own.calls_not_timed);
  left_out.unnoted_under_calls += ReadCount(own.unnoted_under_calls);
  left_out.unwound_under_calls += ReadCount(own.unwound_under_calls);

  if (layout.has_tables()) {
    AddTable(thread, 0, layout);
    AddTable(thread, 1, layout);
  }
  if (!layout.has_counts()) return;
  const auto* counts = thread.PartAt<__u64>(layout.settings.counts_offset);
  for (uint32_t probe = 0; probe < layout.probe_count; ++probe) {
    const uint64_t count = ReadCount(counts[probe]);
    if (count > 0) groups[WithThread({.probe = probe}, thread, layout)].count += count;
  }
}

Totals AgentSums::ToTotals() const {
  Totals totals{.skipped = left_out.skipped, .losses = {{left_out.ring_was_full}}};
  AddLoss(totals, left_out.in_signal_handler,
          "in signal handlers that had interrupted another hit. Without --fast they are seen.");
  AddLoss(totals, left_out.calls_without_room,
          fmt::format("for lack of room. With --fast, the limit is calls at {} stack addresses.",
                      WithCommas(PMUD_AGENT_MAX_CALLS)));
  AddLoss(totals, hits_of_unknown_threads,
          "in threads that " PMUD_WHY_THREADS_LACK_NUMBERS
          ", or that could not be given memory. Without --fast they are seen.");
  AddLoss(totals, damaged_hits, "or so, because the target wrote over their records.");
  if (left_out.calls_not_timed > 0)
    totals.notices.push_back(NoticeOfUntimedCalls(left_out.calls_not_timed));
  AddUnderNotices(left_out.unnoted_under_calls, left_out.unwound_under_calls, totals.notices);

  totals.hits = totals.skipped + totals.lost() + queued_hits;
  for (const auto& [key, group] : groups) {
    totals.groups.push_back({key, group});
    totals.hits += group.count;
  }
  std::ranges::sort(totals.groups, {}, &Group::key);
  return totals;
}

}  // namespace pmud
