#include <ucontext.h>

#include <algorithm>

#include "daemon/engine/patch/ptrace/register_sets_arm64.h"
#include "daemon/engine/patch/ptrace/registers.h"
#include "daemon/engine/patch/ptrace/signal_frame_arm64.h"

namespace pmud {

std::optional<user_regs_struct> RegistersOf(pid_t tid) {
  return ReadRegisterSetAs<user_regs_struct>(tid, NT_PRSTATUS);
}

void SetRegisters(pid_t tid, const user_regs_struct& registers) {
  WriteRegisterSet(tid, NT_PRSTATUS, &registers, sizeof registers);
}

uint64_t ThreadPointerOf(pid_t tid) {
  return ReadRegisterSetAs<uint64_t>(tid, NT_ARM_TLS).value_or(0);
}

uint64_t PcOf(const user_regs_struct& thread) { return thread.pc; }
uint64_t SpOf(const user_regs_struct& thread) { return thread.sp; }
void SetPc(user_regs_struct& thread, uint64_t pc) { thread.pc = pc; }

std::optional<Syscall> SyscallOf(pid_t tid) {
  const std::optional<user_regs_struct> thread = RegistersOf(tid);
  const std::optional<int> number = ReadRegisterSetAs<int>(tid, NT_ARM_SYSTEM_CALL);
  if (!thread || !number) return std::nullopt;
  // For as long as the stop lasts, the kernel shows in x7 whether it is the entry or the exit.
  const bool is_at_entry = thread->regs[7] == 0;
  Syscall call{.number = *number,
               .result = is_at_entry ? -ENOSYS : static_cast<long>(thread->regs[0]),
               .pc = thread->pc};
  std::copy_n(thread->regs, call.arguments.size(), call.arguments.begin());
  return call;
}

// The first record after the general registers is always that of the vector registers.
std::optional<SignalContext> RecogniseSignalContext(std::string_view stack) {
  constexpr size_t kRecordAt = offsetof(mcontext_t, __reserved) - offsetof(mcontext_t, sp);
  if (stack.size() < kRecordAt + sizeof(_aarch64_ctx)) return std::nullopt;
  const auto record = Load<_aarch64_ctx>(&stack[kRecordAt]);
  if (record.magic != FPSIMD_MAGIC || record.size != sizeof(fpsimd_context)) return std::nullopt;
  return Load<SignalContext>(stack.data());
}

// A handler begins with its frame at the top of the stack.
std::optional<uint64_t> ContextOfNewHandler(const user_regs_struct& thread,
                                            const ProcessMemory& memory) {
  constexpr size_t kEnoughBytes = 64;
  if (!RecogniseSignalContext(memory.Read(AddressOfSavedSp(thread), kEnoughBytes)))
    return std::nullopt;
  return thread.sp + offsetof(SignalFrame, context);
}

uint64_t AddressOfSavedSp(const user_regs_struct& thread) {
  return thread.sp + offsetof(SignalFrame, context.uc_mcontext.sp);
}

}  // namespace pmud
