// Sends a parked thread to a few instructions that make one system call, and then restore the
// thread by themselves. They get that far only if the daemon is killed meanwhile.
//
// detour_x86.cc and detour_arm64.cc implement this.
#pragma once

#include <string>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

// The instructions take at most this much room, and always begin with these bytes.
extern const size_t kDetourCodeBytes;
extern const std::string_view kDetourSignature;

struct Detour {
  std::string code;
  // What the thread's registers are to be, and what must then be on its stack.
  user_regs_struct registers{};
  std::string stack;
  // Further registers, which the system call would discard.
  std::string vectors;
};

Result<Detour> PlanDetour(pid_t tid, const user_regs_struct& thread, uint64_t code_address,
                          long number, const Syscall::Arguments& arguments);
void RestoreVectors(pid_t tid, const Detour& detour);

// Whether the kernel may be about to resume a timed sleep, and the registers do not show that yet.
// They do once the thread has entered the call again.
bool MayHideRestart(const user_regs_struct& thread, const ProcessMemory& memory);

}  // namespace pmud
