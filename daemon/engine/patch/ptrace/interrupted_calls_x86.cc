#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/restart_codes_x86.h"

namespace pmud {

void InterruptedCalls::BeforeStop(pid_t /*tid*/) {}

bool InterruptedCalls::OnSyscallStop(pid_t /*tid*/, const Syscall& call) {
  return call.result == -EINTR;
}

std::optional<Syscall> InterruptedCalls::OnStop(pid_t tid, int /*signal*/,
                                                const ProcessMemory& /*memory*/) {
  const std::optional<Syscall> call = SyscallOf(tid);
  return call && IsSafeToRestart(call->number) ? call : std::nullopt;
}

void RestartSyscall(user_regs_struct& thread, const Syscall& call) {
  thread.rsi = call.arguments[1];
  thread.rdx = call.arguments[2];
  thread.rax = -kRestartWithoutHandler;
}

void SetSyscallResult(user_regs_struct& thread, long result) { thread.rax = result; }

}  // namespace pmud
