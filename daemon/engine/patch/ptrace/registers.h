// A stopped thread's registers, and what they say of its system call or its signal handler.
//
// registers_x86.cc and registers_arm64.cc implement this.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <csignal>
#include <optional>

#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

// These two fail only if the thread has been killed, or is not stopped.
std::optional<user_regs_struct> RegistersOf(pid_t tid);
void SetRegisters(pid_t tid, const user_regs_struct& registers);

// Returns 0 if the thread has been killed.
uint64_t ThreadPointerOf(pid_t tid);

uint64_t PcOf(const user_regs_struct& thread);
uint64_t SpOf(const user_regs_struct& thread);
void SetPc(user_regs_struct& thread, uint64_t pc);

// An old call that not every processor has is given as the newer one that does the same: vfork as
// clone, and epoll_wait as epoll_pwait.
struct Syscall {
  using Arguments = std::array<uint64_t, 6>;

  // It is -1 if the thread is in none.
  long number = -1;
  Arguments arguments{};
  // It is -ENOSYS at the call's entry.
  long result = 0;
  // The address after the call's instruction.
  uint64_t pc = 0;
};

// For a thread that has stopped at a system call, or inside one that makes a task. At the call's
// exit, its first argument may have been replaced by the result.
std::optional<Syscall> SyscallOf(pid_t tid);

// Where a thread was when a signal came, and so where the handler will return to.
struct SignalContext {
  uint64_t sp = 0;
  uint64_t pc = 0;
};

// A signal frame has the sp, and right after it the pc. Returns them if `stack` begins there.
std::optional<SignalContext> RecogniseSignalContext(std::string_view stack);
// The address of the ucontext_t, if the thread is about to run a handler's first instruction.
std::optional<uint64_t> ContextOfNewHandler(const user_regs_struct& thread,
                                            const ProcessMemory& memory);
// For a thread at the entry of rt_sigreturn: where its frame has the sp that it will get back.
uint64_t AddressOfSavedSp(const user_regs_struct& thread);

}  // namespace pmud
