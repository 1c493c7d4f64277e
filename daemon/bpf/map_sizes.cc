#include "daemon/bpf/map_sizes.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "abi/bpf/calls.h"
#include "abi/bpf/records.h"
#include "abi/bpf/threads.h"
#include "abi/bpf/why.h"
#include "abi/gate.h"
#include "abi/under.h"
#include "common/limits.h"
#include "daemon/bpf/kernel_features.h"
#include "daemon/stacks/mappings/mapping_tracker.h"
#include "daemon/threads/perf_event.h"
#include "probe.skel.h"

namespace pmud {
namespace {

static_assert(kMaxSites + kMaxLateSites <= PMUD_COOKIE_PROBE(~0ULL));

// A shorter key is quicker to hash, so it ends after the last field that is in use.
size_t GroupKeyBytes(const HitSettings& settings) {
  if (settings.key_values > 0 || settings.by_cgroup)
    return offsetof(pmud_group_key, values) + settings.key_values * sizeof(uint64_t);
  if (settings.by_comm) return offsetof(pmud_group_key, unknown);
  if (settings.by_stack || settings.by_pid) return offsetof(pmud_group_key, comm);
  return offsetof(pmud_group_key, stack_hash);
}

// A group has a copy for each CPU. A hit that finds no room for its group is sent as a record.
size_t MaxGroups(const Rights& rights) {
  constexpr size_t kMaxConfinedBytes = size_t{32} << 20;
  // The fallback's tables take all their memory, and the time to clear it, as a trace starts.
  constexpr size_t kMaxFallbackGroups = 16'384;
  const size_t group_bytes = sizeof(pmud_group) * PossibleCpus();
  if (UsesFallbackBpf()) return std::min(kMaxFallbackGroups, kMaxConfinedBytes / group_bytes);
  if (!rights.is_confined()) return PMUD_MAX_GROUPS;
  return std::min<size_t>(PMUD_MAX_GROUPS, kMaxConfinedBytes / group_bytes);
}

size_t MaxUnderGoroutines(const Rights& rights) {
  // This is small enough for the table to fit a member's quota.
  constexpr size_t kMaxConfinedGoroutines = 16'384;
  const bool is_small = rights.is_confined() || UsesFallbackBpf();
  return is_small ? kMaxConfinedGoroutines : PMUD_UNDER_GOROUTINES;
}

size_t MaxJumpTargets(const Instrumentation& plan) {
  if (!UsesFallbackBpf()) return PMUD_MAX_JUMP_TARGETS;
  return std::min<size_t>(plan.jump_targets.size() + kMaxLateSites, PMUD_MAX_JUMP_TARGETS);
}

// What a map takes when it is full, with an estimate of the kernel's own overhead.
uint64_t MaxBytesOf(const bpf_map* map) {
  constexpr uint64_t kHashEntryBytes = 64;  // for its header and its bucket
  const bpf_map_type type = bpf_map__type(map);
  const bool is_hash = type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH;
  const bool is_per_cpu = type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH;
  uint64_t entry_bytes = bpf_map__value_size(map);
  if (is_per_cpu) entry_bytes *= PossibleCpus();
  if (is_hash) entry_bytes += bpf_map__key_size(map) + kHashEntryBytes;
  return entry_bytes * bpf_map__max_entries(map);
}

void SizeEntries(const Instrumentation& plan, const probe_bpf& skeleton) {
  const auto& maps = skeleton.maps;
  const size_t counts_bytes =
      offsetof(pmud_thread_counts, counters) + plan.counters.size() * sizeof(pmud_thread_counter);
  const size_t call_bytes = CallEntryBytes(skeleton.rodata->config);
  bpf_map__set_value_size(maps.thread_counts, counts_bytes);
  bpf_map__set_value_size(maps.near_calls, call_bytes);
  bpf_map__set_value_size(maps.far_calls, call_bytes);
  bpf_map__set_key_size(maps.groups, GroupKeyBytes(plan.settings));
}

}  // namespace

size_t MaxOpenCalls(const Rights& rights) {
  // This is small enough for the tables to fit a member's quota.
  constexpr size_t kMaxConfinedCalls = 131'072;
  if (UsesFallbackBpf()) return PMUD_FALLBACK_FAR_CALLS;
  return rights.is_confined() ? kMaxConfinedCalls : PMUD_FAR_CALLS;
}

size_t MaxFallbackThreads(const Rights& rights) { return rights.is_confined() ? 4096 : 16'384; }

size_t CallEntryBytes(const pmud_config& config) {
  return offsetof(pmud_call, details) +
         pmud_detail_words(config.counter_count, config.kept_registers) * sizeof(uint64_t);
}

Result<> SizeMaps(const Instrumentation& plan, bool is_calibration, const probe_bpf& skeleton) {
  struct MapSize {
    bpf_map* map;
    size_t entries;
    bool is_used = true;
  };
  SizeEntries(plan, skeleton);

  const HitSettings& settings = plan.settings;
  const auto& maps = skeleton.maps;
  const bool reviews_calls = settings.returns && !is_calibration;
  const size_t probes = plan.CountProbes();
  const size_t sites = plan.sites.size() + (reviews_calls ? kMaxLateSites : 0);
  const bool has_stacks = settings.max_stack > 0;
  std::vector<MapSize> sizes{
      {maps.alarms, static_cast<size_t>(sysconf(_SC_PAGESIZE))},
      {maps.tallies, probes},
      {maps.target_cgroups, plan.cgroups.size()},
      {maps.guards, probes},
      {maps.sites, sites, settings.returns || settings.has_under || !plan.ops.empty()},
      {maps.under_goroutines, MaxUnderGoroutines(plan.rights),
       settings.has_under && settings.has_goroutines},
      {maps.steps, plan.ops.size()},
      {maps.patterns, plan.patterns.size()},
      {maps.held_value_chunks, PMUD_MAX_HELD_VALUE_CHUNKS, settings.holds_value_chunks},
      {maps.near_calls, PMUD_NEAR_CALLS, settings.returns},
      {maps.far_calls, MaxOpenCalls(plan.rights), reviews_calls},
      {maps.jump_targets, MaxJumpTargets(plan), reviews_calls},
      {maps.named_stacks, PMUD_MAX_NAMED_STACKS, settings.returns && has_stacks},
      {maps.thread_counts, PMUD_MAX_COUNTED_THREADS, !plan.counters.empty()},
      {maps.watched_threads, PMUD_MAX_WATCHED_THREADS, settings.explains_calls},
      {maps.events, PossibleCpus() * kMaxCounters},
      {maps.answer_maps, PMUD_GATE_MAX_MAPS, settings.prefers_patches},
      {maps.rules, PMUD_RULE_SLOTS, has_stacks},
      {maps.python_codes, PMUD_PYTHON_CODE_SLOTS, settings.takes_python},
      {maps.python_pieces, PMUD_PYTHON_PIECE_SLOTS, settings.takes_python},
      {maps.groups, MaxGroups(plan.rights), settings.output == PMUD_OUTPUT_GROUPS}};
  if (UsesFallbackBpf()) {
    // A calibration has one thread, which makes one call at a time.
    constexpr size_t kFew = 256;
    const size_t threads = is_calibration ? kFew : MaxFallbackThreads(plan.rights);
    sizes.push_back({maps.threads, threads});
    sizes.push_back({maps.under_threads, threads, settings.has_under});
    if (is_calibration) sizes.insert(sizes.end(), {{maps.near_calls, kFew}, {maps.roles, kFew}});
  }
  for (const MapSize& size : sizes) {
    // The kernel allows no map without entries.
    const size_t entries = size.is_used ? std::max<size_t>(size.entries, 1) : 1;
    if (bpf_map__set_max_entries(size.map, entries) != 0) return FailErrno("cannot size a BPF map");
  }
  return Ok{};
}

uint64_t MaxTableBytes(const probe_bpf& skeleton) {
  uint64_t bytes = 0;
  const pmud_config& config = skeleton.rodata->config;
  if (config.max_stack > 0 || config.explains_calls != 0)
    bytes = MappingTracker::kBufferBytes * PossibleCpus();
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, skeleton.obj) bytes += MaxBytesOf(map);
  return bytes;
}

}  // namespace pmud
