#include "daemon/engine/patch/agent/agent_layout.h"

#include <algorithm>
#include <bit>
#include <span>

#include "abi/stacks.h"
#include "common/limits.h"
#include "daemon/engine/patch/agent/machine.h"

// From agent/image.S.
extern "C" const char pmud_agent_image[];
extern "C" const char pmud_agent_image_end[];

namespace pmud {
namespace {

static_assert(kMaxProbes <= PMUD_AGENT_MAX_PROBES);

// With the default buffer of 32 MB, a thread's memory then stays under 1 MB.
constexpr uint64_t kBufferToRingRatio = 64;
constexpr uint64_t kBufferToSmallRingRatio = 512;
constexpr uint64_t kSpareRingRatio = 16;
constexpr uint64_t kMinRingBytes = 4096;
// Room for the functions that calls turn out to jump to.
constexpr size_t kLateFollowedFunctions = 2048;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Adds a part to a piece of memory whose size is `total`, and returns the part's offset.
size_t AppendPart(size_t& total, size_t bytes) {
  constexpr size_t kCacheLineBytes = 64;
  const size_t offset = RoundUp(total, kCacheLineBytes);
  total = offset + bytes;
  return offset;
}

pmud_agent_settings SettingsFor(const Instrumentation& plan) {
  const HitSettings& hits = plan.settings;
  pmud_agent_settings settings{};
  settings.output = hits.output;
  settings.returns = hits.returns;
  settings.has_marker_pairs = std::ranges::any_of(
      plan.sites, [](const ProbeSite& site) { return site.action.marker_pair != 0; });
  settings.has_rdpid = HasRdpid();
  const auto reads_cpu = [](const pmud_op& op) {
    return op.left == PMUD_REGISTER_CPU || op.right == PMUD_REGISTER_CPU;
  };
  settings.needs_cpu = hits.output == PMUD_OUTPUT_RECORDS || hits.slowest_calls > 0 ||
                       std::ranges::any_of(plan.ops, reads_cpu);
  settings.explains_calls = hits.explains_calls;
  settings.sample_every = hits.sample_every;
  settings.slowest_calls = hits.slowest_calls;
  settings.slower_than_ns = hits.slower_than_ns;

  // A call's integer result is in its plain record, so that alone needs no details.
  settings.has_details = hits.max_stack > 0 || !plan.counters.empty() || !plan.ops.empty() ||
                         hits.by_comm || hits.key_values > 0 || hits.has_sum || hits.has_under;
  if (settings.has_details == 0) return settings;
  settings.has_programs = !plan.ops.empty();
  settings.kept_registers = hits.kept_registers;
  settings.counter_count = plan.counters.size();
  for (size_t i = 0; i < plan.counters.size(); ++i)
    settings.counter_sources[i] = plan.counters[i].source;
  settings.counts_only_time =
      std::ranges::count(plan.counters, PMUD_COUNTER_PERF_EVENT, &CounterEvent::source) == 0;
  settings.takes_stacks_late = hits.takes_stacks_late;
  settings.reports_entries = hits.reports_entries;
  settings.by_stack = hits.by_stack;
  settings.by_comm = hits.by_comm;
  settings.key_values = hits.key_values;
  settings.has_sum = hits.has_sum;
  settings.has_under = hits.has_under;
  settings.max_stack = hits.max_stack;
  settings.max_value_bytes = hits.max_value_bytes;
  return settings;
}

}  // namespace

AgentLayout::AgentLayout(const Instrumentation& plan, uint64_t ns_per_tick)
    : settings(SettingsFor(plan)),
      probe_count(plan.CountProbes()),
      by_cgroup(plan.settings.by_cgroup),
      by_pid(plan.settings.by_pid),
      by_tid(plan.settings.by_tid),
      ops(plan.ops),
      patterns(plan.patterns) {
  settings.ns_per_tick = ns_per_tick;
  if (settings.has_details != 0 || settings.has_marker_pairs != 0) {
    for (const ProbeSite& site : std::span(plan.sites).first(probe_count)) {
      const pmud_site& action = site.action;
      probes.push_back({action.program, action.marker_pair, action.moved_by, action.stack_growth});
    }
  }
  const size_t followed = plan.jump_targets.size() + probe_count + kLateFollowedFunctions;
  followed_places = std::min<size_t>(std::bit_ceil(2 * followed), PMUD_AGENT_MAX_FOLLOWED);
  SizeStructs();
  PlaceControlParts();
  PlaceThreadParts(plan.settings);
}

void AgentLayout::SizeStructs() {
  settings.hit_bytes = sizeof(pmud_agent_hit);
  if (settings.returns != 0) settings.hit_bytes += sizeof(pmud_agent_call_end);
  settings.group_bytes = offsetof(pmud_agent_group, key_details);
  if (settings.has_details != 0) {
    const size_t words = pmud_detail_words(settings.counter_count, settings.kept_registers);
    settings.details_bytes = offsetof(pmud_agent_details, words) + words * sizeof(uint64_t);
    if (settings.by_comm != 0) settings.details_bytes += PMUD_COMM_BYTES;
    settings.hit_bytes += settings.details_bytes;
    settings.call_details_bytes =
        offsetof(pmud_agent_call_details, details) + settings.details_bytes;
    settings.group_bytes =
        offsetof(pmud_agent_group, counters) + settings.counter_count * sizeof(uint64_t);
  }
  settings.table_bytes = sizeof(pmud_group_table) + PMUD_AGENT_GROUPS * settings.group_bytes;
}

void AgentLayout::PlaceControlParts() {
  size_t total = sizeof(pmud_control);
  AppendPart(total, probe_count * sizeof(uint64_t));  // for --sample
  if (settings.max_stack > 0)
    settings.rules_offset = AppendPart(total, PMUD_RULE_SLOTS * sizeof(pmud_rule));
  if (settings.returns != 0) {
    settings.call_index_offset = AppendPart(total, PMUD_AGENT_CALL_INDEXES * sizeof(uint32_t));
    settings.calls_offset = AppendPart(total, PMUD_AGENT_MAX_CALLS * sizeof(pmud_agent_call));
    settings.call_details_offset =
        AppendPart(total, size_t{PMUD_AGENT_MAX_CALLS} * settings.call_details_bytes);
  }
  control_bytes = RoundUp(total, kAgentMemoryUnit);
}

void AgentLayout::PlaceThreadParts(const HitSettings& hits) {
  size_t total = sizeof(pmud_thread);
  const bool adds_up = settings.output != PMUD_OUTPUT_RECORDS;
  const bool has_details = settings.has_details != 0;
  // Even in a trace of totals, a hit with details may have to be sent, as may a call that waited.
  const bool sends_few = adds_up && !has_details && !hits.explains_calls;
  const uint64_t ratio = sends_few ? kBufferToSmallRingRatio : kBufferToRingRatio;
  const uint64_t usual = std::bit_floor(std::max(hits.buffer_bytes / ratio, kMinRingBytes));
  // One value may be as large as half the buffer.
  const uint64_t for_values = std::min<uint64_t>(2 * settings.max_value_bytes, hits.buffer_bytes);
  settings.rings[PMUD_RING_USUAL].capacity = usual;
  settings.rings[PMUD_RING_SPARE].capacity =
      std::max(usual * kSpareRingRatio, std::bit_ceil(for_values));
  for (pmud_ring_layout& ring : settings.rings) ring.offset = AppendPart(total, ring.capacity);

  const bool only_counts =
      settings.output == PMUD_OUTPUT_TALLY || (adds_up && !hits.returns && !has_details);
  if (only_counts) {
    settings.counts_offset = AppendPart(total, probe_count * sizeof(uint64_t));
  } else if (adds_up) {
    settings.tables_offset = AppendPart(total, size_t{2} * settings.table_bytes);
    settings.slowest_offset = AppendPart(total, hits.slowest_calls * sizeof(uint64_t));
  }
  if (has_details) settings.workspace_offset = AppendPart(total, PMUD_AGENT_WORKSPACE_BYTES);
  thread_bytes = RoundUp(total, kAgentMemoryUnit);
}

std::string_view AgentImage() { return {pmud_agent_image, pmud_agent_image_end}; }

}  // namespace pmud
