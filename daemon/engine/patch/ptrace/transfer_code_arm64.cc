#include <sys/syscall.h>

#include <algorithm>

#include "daemon/engine/patch/ptrace/signal_frame_arm64.h"
#include "daemon/engine/patch/ptrace/syscalls_arm64.h"
#include "daemon/engine/patch/ptrace/transfer_code.h"

namespace pmud {

using namespace std::string_view_literals;

// The call has the rest of the buffer in x1 and x2. The stack has a signal frame that returns to
// the program, and has the whole size in its x2.
constexpr std::string_view kTransferCode =
    "\x01\x00\x00\xd4"     // svc #0
    "\x00\xfc\xa0\x8a"     // bic x0, x0, x0, asr #63
    "\x00\x00\x02\xcb"     // sub x0, x0, x2
    "\xe1\xa7\x40\xf9"     // ldr x1, [sp, #328]
    "\x01\x00\x01\x8b"     // add x1, x0, x1
    "\xe1\x9f\x00\xf9"     // str x1, [sp, #312]
    "\x68\x11\x80\xd2"     // mov x8, #SYS_rt_sigreturn
    "\x01\x00\x00\xd4"sv;  // svc #0

namespace {

constexpr size_t kSavedRegistersAt = offsetof(SignalFrame, context.uc_mcontext.regs);
static_assert(kSavedRegistersAt == 312);

bool IsTransferCodeAt(uint64_t address, const ProcessMemory& memory) {
  return memory.Read(address, kTransferCode.size()) == kTransferCode;
}

}  // namespace

// The kernel moves the pc back if the call has moved nothing yet.
bool IsInTransferCode(const user_regs_struct& thread, const ProcessMemory& memory) {
  const uint64_t number = thread.regs[kSyscallNumberRegister];
  if (number != SYS_write && number != SYS_sendto && number != SYS_recvfrom) return false;
  return IsTransferCodeAt(thread.pc, memory) || IsTransferCodeAt(thread.pc - kSvcBytes, memory);
}

bool EnterTransferCode(pid_t tid, user_regs_struct& thread, const Syscall& /*call*/,
                       uint64_t address, const ProcessMemory& memory) {
  const Result<std::string> frame = MakeSignalFrame(tid, thread);
  if (!frame.ok()) return false;
  thread.sp -= frame->size();
  thread.pc = address + kSvcBytes;
  return memory.Write(thread.sp, *frame).ok();
}

// A signal frame has the registers in the same order as ptrace.
bool LeaveTransferCode(user_regs_struct& thread, const ProcessMemory& memory) {
  std::optional<user_regs_struct> own =
      memory.ReadAs<user_regs_struct>(thread.sp + kSavedRegistersAt);
  if (!own) return false;
  const bool has_result = !IsTransferCodeAt(thread.pc, memory);
  const long moved = has_result ? std::max(static_cast<long>(thread.regs[0]), 0L) : 0;
  own->regs[0] = own->regs[2] - thread.regs[2] + moved;
  thread = *own;
  return true;
}

}  // namespace pmud
