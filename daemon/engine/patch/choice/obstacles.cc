#include "daemon/engine/patch/choice/obstacles.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "daemon/engine/patch/agent/tsc_clock.h"

namespace pmud {

Result<> CheckMachineCanRunAgent() {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0)
    return Fail(
        "a patch needs the instruction rdgsbase, which this machine lacks or has turned off");
  if (!KernelTrustsTsc())
    return Fail("a patch reads the TSC, and the kernel does not trust this machine's");
  return Ok{};
}

Result<> CheckTraceCanBePatched(const TracePlan& plan, Purpose purpose) {
  const Instrumentation& instrumentation = plan.instrumentation;
  const HitSettings& settings = instrumentation.settings;
  // Anyone may ask what would be patched, and need not say in which process.
  const bool is_trace = purpose == Purpose::kTrace;
  if (is_trace && instrumentation.rights.is_confined()) return Fail("only root can patch");
  if (settings.cgroup_id != 0 || (is_trace && instrumentation.targets.empty()))
    return Fail("patches go only into the processes of -p PID or -- COMMAND");
  if (settings.max_stack > 0) return Fail("a patch takes no stacks");
  if (!instrumentation.counters.empty()) return Fail("a patch reads no counters");
  if (settings.max_rate > 0) return Fail("a patch does not obey --max-rate");
  if (settings.by_comm) return Fail("a patch does not add up by comm");
  if (settings.key_values > 0 || settings.has_sum) return Fail("a patch does not add up by values");
  return CheckMachineCanRunAgent();
}

Result<> CheckSiteCanBePatched(const ProbeSite& site) {
  const pmud_site& action = site.action;
  const pmud_program& program = action.program;
  if (action.is_go != 0) return Fail("a goroutine's stack may have no room for a patch's code");
  if (site.semaphore != 0 || action.marker_pair != 0)
    return Fail("a patch neither raises a marker's semaphore nor pairs markers");
  if (action.has_uretprobe != 0) return Fail("--uretprobe asks for one");
  if (program.filter.count > 0 || program.at_entry.count > 0 || program.at_end.count > 0)
    return Fail("a patch runs no filter, and captures only an integer result");
  return Ok{};
}

}  // namespace pmud
