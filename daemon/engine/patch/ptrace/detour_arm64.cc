#include <sys/syscall.h>

#include <algorithm>

#include "daemon/engine/patch/ptrace/detour.h"
#include "daemon/engine/patch/ptrace/register_sets_arm64.h"
#include "daemon/engine/patch/ptrace/signal_frame_arm64.h"
#include "daemon/engine/patch/ptrace/syscalls_arm64.h"

namespace pmud {

using namespace std::string_view_literals;

constexpr size_t kDetourCodeBytes = 16;
constexpr std::string_view kDetourSignature =
    "\x01\x00\x00\xd4"     // svc #0
    "\x68\x11\x80\xd2"     // mov x8, #SYS_rt_sigreturn
    "\x01\x00\x00\xd4"sv;  // svc #0

// rt_sigreturn kills the process unless a frame of the full size would end within the address
// space. Without random addresses, the main thread's stack begins at the very end of that.
static uint64_t AddressOfFrame(uint64_t sp, size_t bytes) {
  constexpr uint64_t kSmallestAddressSpace = uint64_t{1} << 36;
  const uint64_t nearest_end = (sp / kSmallestAddressSpace + 1) * kSmallestAddressSpace;
  return std::min(sp / 16 * 16 - bytes, nearest_end - sizeof(SignalFrame));
}

Result<Detour> PlanDetour(pid_t tid, const user_regs_struct& thread, uint64_t code_address,
                          long number, const Syscall::Arguments& arguments) {
  // After an indirect branch, these bits of the state ask for a landing pad.
  constexpr uint64_t kBranchTypeBits = 3 << 10;
  Detour detour{.code = std::string(kDetourSignature), .registers = thread};
  PMUD_ASSIGN(detour.stack, MakeSignalFrame(tid, thread));
  detour.vectors = ReadLiveSveRegisters(tid);
  std::ranges::copy(arguments, detour.registers.regs);
  detour.registers.regs[kSyscallNumberRegister] = number;
  detour.registers.sp = AddressOfFrame(thread.sp, detour.stack.size());
  detour.registers.pc = code_address;
  detour.registers.pstate &= ~kBranchTypeBits;
  return detour;
}

void RestoreVectors(pid_t tid, const Detour& detour) {
  if (!detour.vectors.empty())
    WriteRegisterSet(tid, NT_ARM_SVE, detour.vectors.data(), detour.vectors.size());
}

// The kernel turns these into restart_syscall only after the stop, and only if the pc is the same.
bool MayHideRestart(const user_regs_struct& thread, const ProcessMemory& memory) {
  const uint64_t number = thread.regs[kSyscallNumberRegister];
  const bool keeps_deadline =
      number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_futex;
  return keeps_deadline && IsSvcAt(thread.pc, memory);
}

}  // namespace pmud
