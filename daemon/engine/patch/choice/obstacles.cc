#include "daemon/engine/patch/choice/obstacles.h"

#include "abi/agent.h"
#include "common/text.h"
#include "daemon/engine/patch/agent/machine.h"

namespace pmud {

Result<> CheckTraceCanBePatched(const TracePlan& plan, Purpose purpose) {
  const Instrumentation& instrumentation = plan.instrumentation;
  const HitSettings& settings = instrumentation.settings;
  // Anyone may ask what would be patched, and need not say in which process.
  const bool is_trace = purpose == Purpose::kTrace;
  if (!instrumentation.cgroups.empty() || (is_trace && instrumentation.targets.empty()))
    return Fail("patches go only into the processes of -p PID or -- COMMAND");
  if (settings.max_rate > 0) return Fail("a patch does not obey --max-rate");
  if (instrumentation.ops.size() > PMUD_AGENT_MAX_OPS ||
      instrumentation.patterns.size() > PMUD_AGENT_MAX_PATTERN_ENTRIES) {
    return Fail("a patch's expressions may take {} steps, and compare as many bytes of text",
                WithCommas(PMUD_AGENT_MAX_OPS));
  }
  return CheckMachineCanRunAgent();
}

Result<> CheckSiteCanBePatched(const ProbeSite& site) {
  const pmud_site& action = site.action;
  if (action.is_go != 0) return Fail("a goroutine's stack may have no room for a patch's code");
  if (action.has_uretprobe != 0) return Fail("--uretprobe asks for one");
  return Ok{};
}

}  // namespace pmud
