#include "daemon/engine/patch/agent/unfinished_call.h"

#include <algorithm>
#include <cstring>

#include "abi/op_machine.h"
#include "common/bytes.h"

namespace pmud {
namespace {

pmud_agent_details DetailsOf(const UnfinishedCall& call) {
  pmud_agent_details details{};
  std::memcpy(&details, call.details.data(), call.details.size());
  return details;
}

// Whatever would read the target is unknown, because the memory that the call used may be gone.
bool RunOps(std::span<const pmud_op> ops, pmud_machine& machine) {
  for (const pmud_op& op : ops) {
    pmud_op_result result{};
    if (!pmud_run_pure_op(&machine, &op, &result))
      result = pmud_unknown_because(PMUD_VALUE_NO_RETURN);
    if (!pmud_store_result(&machine, &op, result)) return false;
  }
  return true;
}

}  // namespace

bool FinishDetails(UnfinishedCall& call, pid_t pid, const AgentLayout& layout) {
  const pmud_agent_settings& settings = layout.settings;
  if (settings.has_details == 0) return true;
  pmud_agent_details details = DetailsOf(call);
  std::fill_n(details.words, settings.counter_count, PMUD_UNKNOWN_COUNT);

  pmud_values* values = pmud_agent_values(&settings, &details);
  pmud_machine machine{};
  pmud_load_values(&machine, values, settings.kept_registers);
  pmud_set_ending(&machine, call.how, 0, 0);
  machine.registers[PMUD_REGISTER_PID] = pid;
  machine.registers[PMUD_REGISTER_TID] = call.entry.tid;
  machine.registers[PMUD_REGISTER_CPU] = call.entry.cpu;
  const pmud_op_range at_end = layout.probes[call.entry.header.probe].program.at_end;
  const bool passes = RunOps(std::span(layout.ops).subspan(at_end.first, at_end.count), machine);
  if (settings.kept_registers > 0) pmud_save_values(&machine, values, settings.kept_registers);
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
