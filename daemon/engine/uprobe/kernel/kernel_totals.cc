#include "daemon/engine/uprobe/kernel/kernel_totals.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "abi/bpf/calls.h"
#include "abi/bpf/records.h"
#include "common/limits.h"
#include "daemon/threads/perf_event.h"
#include "probe.skel.h"

namespace pmud {
namespace {

// A key's tail caller has the bits that its duration bucket leaves.
static_assert(kMaxProbes < uint64_t{1} << (32 - PMUD_BUCKET_BITS));

GroupKey ToGroupKey(const pmud_group_key& raw) {
  GroupKey key{.probe = raw.probe,
               .duration_bucket = raw.duration_bucket % (1U << PMUD_BUCKET_BITS),
               .stack_id = raw.stack_hash,
               .pid = raw.pid,
               .tid = raw.tid,
               .cgroup = raw.cgroup,
               .comm = std::to_array(raw.comm)};
  const uint32_t tail_caller_plus_one = raw.duration_bucket >> PMUD_BUCKET_BITS;
  if (tail_caller_plus_one != 0) key.tail_caller = tail_caller_plus_one - 1;
  for (size_t i = 0; i < key.values.size(); ++i)
    key.values[i] = {.number = raw.values[i], .is_unknown = raw.unknown[i] != 0};
  return key;
}

GroupTotals SumOverCpus(const std::vector<pmud_group>& by_cpu) {
  GroupTotals sum{.min_ns = UINT64_MAX};
  for (const pmud_group& part : by_cpu) {
    sum.count += part.count;
    sum.duration_ns += part.duration_ns;
    sum.traps += part.count + part.more_traps;
    sum.single_steps += part.steps;
    sum.sum += part.sum;
    sum.min_ns = std::min<uint64_t>(sum.min_ns, ~part.inverted_min_ns);
    sum.max_ns = std::max<uint64_t>(sum.max_ns, part.max_ns);
    for (size_t i = 0; i < sum.counters.size(); ++i) sum.counters[i] += part.counters[i];
  }
  return sum;
}

std::vector<Group> ReadGroups(const bpf_map* map) {
  std::vector<Group> groups;
  std::vector<pmud_group> by_cpu(PossibleCpus());
  pmud_group_key key{};
  const pmud_group_key* previous = nullptr;
  while (bpf_map_get_next_key(bpf_map__fd(map), previous, &key) == 0) {
    previous = &key;
    if (bpf_map_lookup_elem(bpf_map__fd(map), &key, by_cpu.data()) != 0) continue;
    const GroupTotals totals = SumOverCpus(by_cpu);
    if (totals.count > 0) groups.push_back({ToGroupKey(key), totals});
  }
  return groups;
}

std::vector<pmud_hit_counts> ReadHitCountsByProbe(const bpf_map* map) {
  std::vector<pmud_hit_counts> sums(bpf_map__max_entries(map));
  std::vector<pmud_hit_counts> by_cpu(PossibleCpus());
  for (uint32_t probe = 0; probe < sums.size(); ++probe) {
    if (bpf_map_lookup_elem(bpf_map__fd(map), &probe, by_cpu.data()) != 0) continue;
    for (const pmud_hit_counts& part : by_cpu) {
      sums[probe].hits += part.hits;
      sums[probe].lost += part.lost;
      sums[probe].skipped += part.skipped;
    }
  }
  return sums;
}

// When a trace wants only a count for each probe, the programs keep no groups.
Group GroupOfProbe(uint32_t probe, const pmud_hit_counts& counts) {
  const uint64_t kept = counts.hits - std::min(counts.hits, counts.lost + counts.skipped);
  return {.key = {.probe = probe}, .totals = {.count = kept, .traps = kept}};
}

}  // namespace

KernelTotals ReadKernelTotals(const BpfObject& object) {
  const auto& maps = object.skeleton().maps;
  KernelTotals totals{.groups = ReadGroups(maps.groups)};
  // These are read second, so that they include every hit that is in the groups.
  const std::vector<pmud_hit_counts> by_probe = ReadHitCountsByProbe(maps.tallies);
  for (uint32_t probe = 0; probe < by_probe.size(); ++probe) {
    const pmud_hit_counts& counts = by_probe[probe];
    totals.hits += counts.hits;
    totals.skipped += counts.skipped;
    totals.lost += counts.lost;
    if (object.config().output == PMUD_OUTPUT_TALLY)
      totals.groups.push_back(GroupOfProbe(probe, counts));
  }
  return totals;
}

std::vector<uint32_t> ReadProbesOverRateLimit(const BpfObject& object) {
  const bpf_map* throttles = object.skeleton().maps.guards;
  std::vector<uint32_t> probes;
  for (uint32_t probe = 0; probe < bpf_map__max_entries(throttles); ++probe) {
    pmud_throttle throttle{};
    bpf_map_lookup_elem(bpf_map__fd(throttles), &probe, &throttle);
    if (throttle.ran_away != 0) probes.push_back(probe);
  }
  return probes;
}

}  // namespace pmud
