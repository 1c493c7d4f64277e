// Lets a thread that has been sent to some code of ours get back by itself.
//
// A jump to a far address needs a register, and none is spare. So that code ends in rt_sigreturn,
// which restores all of them from a signal frame that the daemon has put on the thread's stack.
#pragma once

#include <sys/user.h>
#include <ucontext.h>

#include <csignal>
#include <string>

#include "common/result.h"

namespace pmud {

// The kernel's struct rt_sigframe. Only the start of its last member need be on the stack.
struct SignalFrame {
  siginfo_t details;
  ucontext_t context;
};

// Returns the set NT_ARM_SVE if the thread is using those registers, and otherwise nothing. A
// system call would discard them.
std::string ReadLiveSveRegisters(pid_t tid);

// Returns the bytes of a frame that restores `thread`, and the vector registers and the signal mask
// as they are now. Their number is a multiple of 16.
Result<std::string> MakeSignalFrame(pid_t tid, const user_regs_struct& thread);

}  // namespace pmud
