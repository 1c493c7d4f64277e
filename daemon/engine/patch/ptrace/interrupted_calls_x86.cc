#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/restart_codes_x86.h"

namespace pmud {
namespace {

// To restart a call, the kernel puts its number where the result was, and moves the pc back. If the
// thread stops again before it gets there, that number must not be taken for a count of bytes.
bool IsAboutToBeginAgain(const Syscall& call, const ProcessMemory& memory) {
  constexpr std::string_view kSyscallInstruction = "\x0f\x05";
  return call.result == call.number &&
         memory.Read(call.pc, kSyscallInstruction.size()) == kSyscallInstruction;
}

}  // namespace

void InterruptedCalls::BeforeStop(pid_t /*tid*/) {}

bool InterruptedCalls::OnSyscallStop(pid_t /*tid*/, const Syscall& call) {
  return call.result == -EINTR;
}

std::optional<Syscall> InterruptedCalls::OnStop(pid_t tid, int /*signal*/,
                                                const ProcessMemory& memory) {
  const std::optional<Syscall> call = SyscallOf(tid);
  if (!call || !IsSafeToRestart(call->number)) return std::nullopt;
  return IsAboutToBeginAgain(*call, memory) ? std::nullopt : call;
}

void RestartSyscall(user_regs_struct& thread, const Syscall& call) {
  thread.rsi = call.arguments[1];
  thread.rdx = call.arguments[2];
  thread.rax = -kRestartWithoutHandler;
}

void SetSyscallResult(user_regs_struct& thread, long result) { thread.rax = result; }

}  // namespace pmud
