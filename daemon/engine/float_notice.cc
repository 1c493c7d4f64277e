#include "daemon/engine/float_notice.h"

#include <algorithm>

#include "common/probe_names.h"

namespace pmud {
namespace {

bool ReadsVectorRegisters(const Instrumentation& plan, const pmud_program& program) {
  for (const pmud_op_range& range : {program.filter, program.at_entry, program.at_end}) {
    const std::span<const pmud_op> ops = std::span(plan.ops).subspan(range.first, range.count);
    if (std::ranges::count(ops, PMUD_CODE_VECTOR, &pmud_op::code) > 0) return true;
  }
  return false;
}

}  // namespace

void NoteUnreadableFloats(const std::set<uint32_t>& probes_with_uprobes,
                          const EngineContext& context) {
  const Instrumentation& plan = context.plan.instrumentation;
  std::set<std::string> names;
  for (const uint32_t probe : probes_with_uprobes) {
    if (ReadsVectorRegisters(plan, plan.sites[probe].action.program))
      names.insert(context.plan.ProbeName(probe));
  }
  if (names.empty()) return;
  context.host.AddNotice(fmt::format(
      "a uprobe cannot read vector registers, so floats are null in {}, and fail any filter.",
      SeveralProbes({names.begin(), names.end()})));
}

}  // namespace pmud
