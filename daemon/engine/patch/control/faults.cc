#include "daemon/engine/patch/control/faults.h"

#include "daemon/engine/patch/agent/tsc_clock.h"
#include "daemon/engine/patch/ptrace/signal_actions.h"
#include "daemon/engine/patch/ptrace/stop_events.h"

namespace pmud {

bool ReadTscForAgent(pid_t tid, const PatchedProcess& process, const ProcessMemory& memory) {
  constexpr std::string_view kReadTsc = "\x0f\x31";
  constexpr std::string_view kReadTscAndCpu = "\x0f\x01\xf9";
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || !process.IsInAgent(thread->rip)) return false;
  const std::string code = memory.Read(thread->rip, kReadTscAndCpu.size());
  const bool reads_cpu = code == kReadTscAndCpu;
  if (!reads_cpu && !code.starts_with(kReadTsc)) return false;
  const uint64_t tsc = ReadTsc();
  thread->rax = tsc & UINT32_MAX;
  thread->rdx = tsc >> 32;
  if (reads_cpu) thread->rcx = 0;
  thread->rip += reads_cpu ? kReadTscAndCpu.size() : kReadTsc.size();
  SetRegisters(tid, *thread);
  return true;
}

std::optional<std::string> PutFaultAtOriginal(pid_t tid, int signal, const PlacedPatches& patches) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  const auto original = thread ? patches.OriginalOf(thread->rip) : std::nullopt;
  if (!original) return std::nullopt;
  // A handler may return, and the middle of a window is no place to return to.
  const bool has_handler = HasHandlerFor(tid, signal);
  if (has_handler && !original->is_window_start) {
    return fmt::format(
        "the instruction at {:#x} faulted while it ran from a patch. The program's handler saw "
        "another address, from which it cannot unwind. Without --fast it can.",
        original->address);
  }
  thread->rip = original->address;
  SetRegisters(tid, *thread);
  if (!has_handler) return std::nullopt;
  return fmt::format(
      "the patched instruction at {:#x} faulted. If the program's handler has it run again, a "
      "probe there counts twice.",
      original->address);
}

}  // namespace pmud
