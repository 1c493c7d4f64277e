#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

std::optional<user_regs_struct> RegistersOf(pid_t tid) {
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &registers) != 0) return std::nullopt;
  return registers;
}

void SetRegisters(pid_t tid, const user_regs_struct& registers) {
  ptrace(PTRACE_SETREGS, tid, nullptr, &registers);
}

uint64_t ThreadPointerOf(pid_t tid) {
  return RegistersOf(tid).value_or(user_regs_struct{}).fs_base;
}

uint64_t PcOf(const user_regs_struct& thread) { return thread.rip; }
uint64_t SpOf(const user_regs_struct& thread) { return thread.rsp; }
void SetPc(user_regs_struct& thread, uint64_t pc) { thread.rip = pc; }

std::optional<Syscall> SyscallOf(pid_t tid) {
  const std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread) return std::nullopt;
  Syscall call{static_cast<long>(thread->orig_rax),
               {thread->rdi, thread->rsi, thread->rdx, thread->r10, thread->r8, thread->r9},
               static_cast<long>(thread->rax),
               thread->rip};
  if (call.number == SYS_epoll_wait) call.number = SYS_epoll_pwait;
  if (call.number == SYS_fork || call.number == SYS_vfork) {
    call.arguments = {call.number == SYS_vfork ? uint64_t{CLONE_VM | CLONE_VFORK} : 0};
    call.number = SYS_clone;
  }
  return call;
}

std::optional<SignalContext> RecogniseSignalContext(std::string_view stack) {
  constexpr uint64_t kUserCodeAndStackSegments = 0x002b'0000'0000'0033;
  constexpr uint64_t kAlwaysSetFlags = 0x202;
  struct Saved {
    SignalContext context;
    uint64_t flags;
    uint64_t segments;
  };
  if (stack.size() < sizeof(Saved)) return std::nullopt;
  const auto saved = Load<Saved>(stack.data());
  const bool is_plausible = saved.segments == kUserCodeAndStackSegments &&
                            saved.flags <= UINT32_MAX &&
                            (saved.flags & kAlwaysSetFlags) == kAlwaysSetFlags;
  return is_plausible ? std::optional(saved.context) : std::nullopt;
}

// A handler begins with the context above its return address, and in its third argument.
std::optional<uint64_t> ContextOfNewHandler(const user_regs_struct& thread,
                                            const ProcessMemory& /*memory*/) {
  const uint64_t context = thread.rsp + sizeof(uint64_t);
  return thread.rdx == context ? std::optional(context) : std::nullopt;
}

uint64_t AddressOfSavedSp(const user_regs_struct& thread) {
  return thread.rsp + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]);
}

}  // namespace pmud
