#include "daemon/engine/end_ops.h"

#include "abi/op_machine.h"
#include "trace/unknown_cpu.h"

namespace pmud {

bool RunEndOps(std::span<const pmud_op> ops, const HitHeader& entry, const CallEnd& end,
               uint32_t kept_registers, pmud_values& values) {
  pmud_machine machine{};
  pmud_load_values(&machine, &values, kept_registers);
  pmud_set_ending(&machine, end.how, /*retval=*/0, end.duration_ns);
  machine.unknown[PMUD_REGISTER_RETVAL] = PMUD_VALUE_NO_RETURN;
  machine.registers[PMUD_REGISTER_PID] = entry.pid;
  machine.registers[PMUD_REGISTER_TID] = entry.tid;
  machine.registers[PMUD_REGISTER_CPU] = entry.cpu;
  if (entry.cpu == kUnknownCpu) machine.unknown[PMUD_REGISTER_CPU] = PMUD_VALUE_MISSING;
  for (const pmud_op& op : ops) {
    pmud_op_result result{};
    if (!pmud_run_pure_op(&machine, &op, &result))
      result = pmud_unknown_because(PMUD_VALUE_NO_RETURN);
    if (!pmud_store_result(&machine, &op, result)) return false;
  }
  if (kept_registers > 0) pmud_save_values(&machine, &values, kept_registers);
  return true;
}

}  // namespace pmud
