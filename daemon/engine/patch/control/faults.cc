#include "daemon/engine/patch/control/faults.h"

#include "daemon/engine/patch/agent/machine.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"
#include "daemon/engine/patch/ptrace/stop_events.h"

namespace pmud {

bool MendFaultOfAgent(pid_t tid, const PatchedProcess& process, const ProcessMemory& memory) {
  constexpr size_t kEnoughBytes = 4;
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || !process.IsInAgent(PcOf(*thread))) return false;
  const std::string code = memory.Read(PcOf(*thread), kEnoughBytes);
  if (!EmulateReadingTsc(code, *thread) && !SkipGuardedLoad(code, *thread)) return false;
  SetRegisters(tid, *thread);
  return true;
}

std::optional<std::string> PutFaultAtOriginal(pid_t tid, int signal, const PlacedPatches& patches) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  const auto original = thread ? patches.OriginalOf(PcOf(*thread)) : std::nullopt;
  if (!original) return std::nullopt;
  // A handler may return, and the middle of a window is no place to return to.
  const bool has_handler = HasHandlerFor(tid, signal);
  if (has_handler && !original->is_window_start) {
    return fmt::format(
        "the instruction at {:#x} faulted while it ran from a patch. The program's handler saw "
        "another address, from which it cannot unwind. Without --fast it can.",
        original->address);
  }
  SetPc(*thread, original->address);
  SetRegisters(tid, *thread);
  if (!has_handler) return std::nullopt;
  return fmt::format(
      "the patched instruction at {:#x} faulted. If the program's handler has it run again, a "
      "probe there counts twice.",
      original->address);
}

}  // namespace pmud
