#include "daemon/engine/patch/agent/agent_layout.h"

#include <cpuid.h>

#include <algorithm>
#include <bit>

#include "abi/arch.h"

// From agent/image.S.
extern "C" const char pmud_agent_image[];
extern "C" const char pmud_agent_image_end[];

namespace pmud {
namespace {

// With the default buffer of 32 MB, a thread's memory then stays under 1 MB.
constexpr uint64_t kBufferToRingRatio = 32;
constexpr uint64_t kBufferToSmallRingRatio = 256;
constexpr uint64_t kSpareRingRatio = 8;
constexpr uint64_t kMinRingRecords = 64;
// Room for the functions that calls turn out to jump to.
constexpr size_t kLateFollowedFunctions = 2048;

bool HasRdpid() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_RDPID) != 0;
}

// Adds a part to a piece of memory whose size is `total`, and returns the part's offset.
size_t AppendPart(size_t& total, size_t bytes, size_t alignment = 64) {
  const size_t offset = (total + alignment - 1) / alignment * alignment;
  total = offset + bytes;
  return offset;
}

}  // namespace

AgentLayout::AgentLayout(const HitSettings& hits, size_t probes, size_t followed_functions,
                         uint64_t ns_per_tick)
    : probe_count(probes), control_bytes(sizeof(pmud_control)), thread_bytes(sizeof(pmud_thread)) {
  const bool adds_up = hits.output != PMUD_OUTPUT_RECORDS;
  const uint64_t ring_bytes =
      hits.buffer_bytes / (adds_up ? kBufferToSmallRingRatio : kBufferToRingRatio);
  settings.output = hits.output;
  settings.returns = hits.returns;
  settings.has_rdpid = HasRdpid();
  settings.needs_cpu = static_cast<uint8_t>(!adds_up || hits.slowest_calls > 0);
  settings.sample_every = hits.sample_every;
  settings.slowest_calls = hits.slowest_calls;
  settings.slower_than_ns = hits.slower_than_ns;
  settings.ns_per_tick = ns_per_tick;
  followed_places = std::min<size_t>(
      std::bit_ceil(2 * (followed_functions + kLateFollowedFunctions)), PMUD_AGENT_MAX_FOLLOWED);

  AppendPart(control_bytes, probes * sizeof(uint64_t));  // for --sample
  const uint64_t capacity =
      std::bit_floor(std::max(ring_bytes / sizeof(pmud_agent_record), kMinRingRecords));
  settings.rings[PMUD_RING_USUAL].capacity = capacity;
  settings.rings[PMUD_RING_SPARE].capacity = capacity * kSpareRingRatio;
  for (pmud_ring_layout& ring : settings.rings)
    ring.offset = AppendPart(thread_bytes, ring.capacity * sizeof(pmud_agent_record));
  if (hits.returns) {
    settings.call_index_offset =
        AppendPart(control_bytes, PMUD_AGENT_CALL_INDEXES * sizeof(uint32_t));
    settings.calls_offset =
        AppendPart(control_bytes, PMUD_AGENT_MAX_CALLS * sizeof(pmud_agent_call));
  }
  if (adds_up && hits.returns) {
    settings.tables_offset = AppendPart(thread_bytes, 2 * sizeof(pmud_group_table));
    settings.slowest_offset = AppendPart(thread_bytes, hits.slowest_calls * sizeof(uint64_t));
  } else if (adds_up) {
    settings.counts_offset = AppendPart(thread_bytes, probes * sizeof(uint64_t));
  }
  AppendPart(control_bytes, 0, PMUD_PAGE_BYTES);
  AppendPart(thread_bytes, 0, PMUD_PAGE_BYTES);
}

std::string_view AgentImage() { return {pmud_agent_image, pmud_agent_image_end}; }

}  // namespace pmud
