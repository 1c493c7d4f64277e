#include "daemon/engine/patch/agent/unfinished_call.h"

#include <algorithm>
#include <cstring>

#include "common/bytes.h"
#include "daemon/engine/end_ops.h"

namespace pmud {
namespace {

pmud_agent_details DetailsOf(const UnfinishedCall& call) {
  pmud_agent_details details{};
  std::memcpy(&details, call.details.data(), call.details.size());
  return details;
}

}  // namespace

bool FinishDetails(UnfinishedCall& call, pid_t pid, const AgentLayout& layout) {
  const pmud_agent_settings& settings = layout.settings;
  if (settings.has_details == 0) return true;
  pmud_agent_details details = DetailsOf(call);
  std::fill_n(details.words, settings.counter_count, PMUD_UNKNOWN_COUNT);

  const HitHeader entry{
      .pid = static_cast<uint32_t>(pid), .tid = call.entry.tid, .cpu = call.entry.cpu};
  const pmud_op_range at_end = layout.probes[call.entry.header.probe].program.at_end;
  const bool passes =
      RunEndOps(std::span(layout.ops).subspan(at_end.first, at_end.count), entry, {.how = call.how},
                settings.kept_registers, *pmud_agent_values(&settings, &details));
  std::memcpy(call.details.data(), &details, call.details.size());
  return passes;
}

std::string ToRecord(const UnfinishedCall& call, const AgentLayout& layout) {
  pmud_agent_hit hit = call.entry;
  hit.header.type = PMUD_AGENT_HIT;
  hit.header.ended = call.how;
  hit.header.bytes = layout.settings.hit_bytes;
  std::string record;
  AppendBytes(record, hit);
  AppendBytes(record, pmud_agent_call_end{.end = call.end_tsc});
  return record + call.details;
}

std::string RecordOfUnusedValues(const UnfinishedCall& call, const AgentLayout& layout) {
  pmud_agent_details details = DetailsOf(call);
  std::string record;
  if (details.has_value_chunks == 0) return record;
  const pmud_agent_header header{.type = PMUD_AGENT_UNUSED_CHUNKS,
                                 .bytes = sizeof(pmud_agent_reference)};
  AppendBytes(record,
              pmud_agent_reference{header, pmud_agent_values(&layout.settings, &details)->serial});
  return record;
}

}  // namespace pmud
