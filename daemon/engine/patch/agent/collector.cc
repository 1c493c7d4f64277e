#include "daemon/engine/patch/agent/collector.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "abi/arch.h"
#include "common/limits.h"
#include "common/text.h"

namespace pmud {
namespace {

// In all the processes of a session together.
constexpr size_t kMaxGroups = 4'000'000;
// A target makes records faster than the session can send them. This takes a burst of 5 million.
constexpr size_t kDefaultQueueBytes = size_t{256} << 20;

template <typename T>
T* PartOf(const AgentThread& thread, uint64_t offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(thread.memory) + offset);
}

template <typename T>
T ReadShared(const T& value) {
  return std::atomic_ref(const_cast<T&>(value)).load(std::memory_order_acquire);
}

void FreePagesWithin(void* start, void* end) {
  const uintptr_t first =
      (reinterpret_cast<uintptr_t>(start) + PMUD_PAGE_BYTES - 1) / PMUD_PAGE_BYTES;
  const uintptr_t last = reinterpret_cast<uintptr_t>(end) / PMUD_PAGE_BYTES;
  if (first >= last) return;
  madvise(reinterpret_cast<void*>(first * PMUD_PAGE_BYTES), (last - first) * PMUD_PAGE_BYTES,
          MADV_REMOVE);
}

GroupKey ToGroupKey(uint64_t key) {
  const auto agent_key = static_cast<uint32_t>(key);
  const uint32_t below_probe = agent_key % (1 << PMUD_KEY_PROBE_SHIFT);
  return {.probe = agent_key >> PMUD_KEY_PROBE_SHIFT,
          .duration_bucket = below_probe % (1 << PMUD_KEY_ENDING_SHIFT),
          .ended = static_cast<pmud_ended>(below_probe >> PMUD_KEY_ENDING_SHIFT),
          .pid = static_cast<uint32_t>(key >> 32)};
}

void AddLoss(Totals& totals, uint64_t count, std::string_view cause) {
  if (count > 0)
    totals.losses.push_back({count, fmt::format("lost {} {}", Counted(count, "hit"), cause)});
}

}  // namespace

Totals AgentSums::ToTotals() const {
  Totals totals{.skipped = left_out.skipped, .losses = {{left_out.ring_was_full}}};
  AddLoss(totals, left_out.in_signal_handler,
          "in signal handlers that had interrupted another hit. Without --fast they are seen.");
  AddLoss(totals, left_out.calls_without_room,
          fmt::format("for lack of room. With --fast, the limit is calls at {} stack addresses.",
                      WithCommas(PMUD_AGENT_MAX_CALLS)));
  AddLoss(totals, hits_of_unknown_threads,
          "in threads that use the GS register, or that could not be given memory. Without --fast "
          "they are seen.");
  AddLoss(totals, invalid_records, "because the target wrote over their records.");
  if (left_out.calls_not_timed > 0)
    totals.notices.push_back(NoticeOfUntimedCalls(left_out.calls_not_timed));

  totals.hits = totals.skipped + totals.lost() + queued_records;
  for (const auto& [key, group] : groups) {
    totals.groups.push_back({ToGroupKey(key), group});
    totals.hits += group.count;
  }
  std::ranges::sort(totals.groups, {}, &Group::key);
  return totals;
}

Collector::Collector(const AgentLayout& layout, const HitSettings& settings)
    : layout_(layout),
      by_pid_(settings.by_pid),
      queue_(settings.buffer_is_default ? kDefaultQueueBytes : settings.buffer_bytes) {}

// The target may change a record at any time, so it is the copy that is checked.
void Collector::Enqueue(const ThreadIdentity& thread, std::span<const pmud_agent_record> records) {
  const auto is_invalid = [this](const pmud_agent_record& record) {
    return record.probe >= layout_.probe_count || record.ended > PMUD_ENDED_PENDING;
  };
  while (!records.empty()) {
    const std::span<pmud_agent_record> room = queue_.Room();
    if (room.empty()) break;
    const std::span<pmud_agent_record> copies = room.first(std::min(room.size(), records.size()));
    std::ranges::copy(records.first(copies.size()), copies.begin());
    records = records.subspan(copies.size());
    const size_t invalid = copies.end() - std::remove_if(copies.begin(), copies.end(), is_invalid);
    sums_.invalid_records += invalid;
    sums_.queued_records += copies.size() - invalid;
    queue_.Push(thread, copies.size() - invalid);
  }
  sums_.left_out.ring_was_full += records.size();
}

bool Collector::CollectRing(AgentThread& thread, pmud_ring_number number, Name name) {
  const pmud_ring_layout& layout = layout_.settings.rings[number];
  const uint64_t capacity = layout.capacity;
  const uint64_t head = ReadShared(thread.memory->rings[number].head);
  const uint64_t waiting = std::min(head - thread.records_read[number], capacity);
  if (waiting == 0) return false;
  if (name == Name::kReadAgain) thread.identity.ReadComm();

  const std::span ring(PartOf<pmud_agent_record>(thread, layout.offset), capacity);
  const uint64_t first = (head - waiting) % capacity;
  const uint64_t before_wrap = std::min(waiting, capacity - first);
  for (const auto records : {ring.subspan(first, before_wrap), ring.first(waiting - before_wrap)}) {
    Enqueue(thread.identity, records);
    if (number == PMUD_RING_SPARE) FreePagesWithin(records.data(), records.data() + records.size());
  }
  thread.records_read[number] = head;
  std::atomic_ref(thread.memory->rings[number].tail).store(head, std::memory_order_release);
  return true;
}

bool Collector::Collect(AgentThread& thread, Name name) {
  // Reading a page that the thread has never touched would allocate it.
  if (ReadShared(thread.memory->has_hits) == 0) return false;
  if (layout_.has_tables()) {
    for (pmud_group_table& table :
         std::span(PartOf<pmud_group_table>(thread, layout_.settings.tables_offset), 2)) {
      if (ReadShared(table.is_full) == 0) continue;
      AddTable(table, thread.identity.pid, sums_);
      table.used = 0;
      std::ranges::fill(table.index, 0);
      std::ranges::fill(table.groups, pmud_agent_group{});
      std::atomic_ref(table.is_full).store(0, std::memory_order_release);
    }
  }
  // The spare ring's records came while the usual one was full, so they are the later ones.
  const bool had_usual = CollectRing(thread, PMUD_RING_USUAL, name);
  const bool had_spare = CollectRing(thread, PMUD_RING_SPARE, name);
  return had_usual || had_spare;
}

uint64_t Collector::KeyFor(pid_t pid, uint32_t agent_key) const {
  return uint64_t{by_pid_ ? static_cast<uint32_t>(pid) : 0} << 32 | agent_key;
}

void Collector::AddTable(const pmud_group_table& table, pid_t pid, AgentSums& sums) const {
  const size_t used = std::min<size_t>(ReadShared(table.used), PMUD_AGENT_GROUPS);
  for (const pmud_agent_group& group : std::span(table.groups, used)) {
    const uint64_t count = ReadShared(group.count);
    const uint32_t key = ReadShared(group.key);
    if (count == 0 || key >> PMUD_KEY_PROBE_SHIFT >= layout_.probe_count) continue;
    if (sums.groups.size() == kMaxGroups && !sums.groups.contains(KeyFor(pid, key))) {
      sums.left_out.ring_was_full += count;
      continue;
    }
    GroupTotals& totals = sums.groups[KeyFor(pid, key)];
    const uint64_t min_ns = group.min_ns;
    totals.min_ns = totals.count == 0 ? min_ns : std::min(totals.min_ns, min_ns);
    totals.max_ns = std::max<uint64_t>(totals.max_ns, group.max_ns);
    totals.count += count;
    totals.duration_ns += group.duration_ns;
    totals.hooks += group.hooks;
  }
}

void Collector::AddCounts(const AgentThread& thread, AgentSums& sums) const {
  if (ReadShared(thread.memory->has_hits) == 0) return;
  const pmud_left_out& left_out = thread.memory->left_out;
  sums.left_out.skipped += ReadShared(left_out.skipped);
  sums.left_out.ring_was_full += ReadShared(left_out.ring_was_full);
  sums.left_out.in_signal_handler += ReadShared(left_out.in_signal_handler);
  sums.left_out.calls_without_room += ReadShared(left_out.calls_without_room);
  sums.left_out.calls_not_timed += ReadShared(left_out.calls_not_timed);

  const pid_t pid = thread.identity.pid;
  if (layout_.has_tables()) {
    const auto* tables = PartOf<pmud_group_table>(thread, layout_.settings.tables_offset);
    for (const pmud_group_table& table : std::span(tables, 2)) AddTable(table, pid, sums);
  }
  if (!layout_.has_counts()) return;
  const auto* counts = PartOf<uint64_t>(thread, layout_.settings.counts_offset);
  for (uint32_t probe = 0; probe < layout_.probe_count; ++probe) {
    const uint64_t count = ReadShared(counts[probe]);
    if (count > 0) sums.groups[KeyFor(pid, probe << PMUD_KEY_PROBE_SHIFT)].count += count;
  }
}

void Collector::AddUnfinishedCall(const ThreadIdentity& thread, const pmud_agent_record& call) {
  if (call.probe >= layout_.probe_count) return;
  const pmud_agent_settings& settings = layout_.settings;
  if (settings.slower_than_ns > 0) {
    const uint64_t age_ns = __uint128_t{call.end - call.start} * settings.ns_per_tick >> 32;
    if (age_ns <= settings.slower_than_ns) return;
    if (call.ended != PMUD_ENDED_PENDING && call.ended != PMUD_ENDED_EXIT) {
      ++sums_.left_out.calls_not_timed;
      return;
    }
  }
  Enqueue(thread, std::span(&call, 1));
}

}  // namespace pmud
