// Keeps a stop from showing in the system call that a thread was sleeping in.
//
// The kernel restarts most calls by itself. A few, such as epoll_wait, fail with EINTR instead.
// This changes their result to the code that means: restart, unless a signal's handler runs.
//
// A restarted call begins its timeout again. A traced thread also stops for the signals that it
// ignores, so a steady stream of those could keep it from ever timing out. So where the timeout is
// an argument, this remembers when it is over, and ends the wait at the first stop after that.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>

#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

// The kernel's own codes for a call that is to be restarted, from ERESTARTSYS on.
inline constexpr long kFirstRestartCode = 512;
inline constexpr long kRestartWithoutHandler = 514;
inline constexpr long kRestartWithBlock = 516;

bool WillRestartSyscall(const user_regs_struct& thread);

class SleepKeeper {
 public:
  // Call this when the thread has parked, or is about to get a signal.
  void OnStop(pid_t tid, const ProcessMemory& memory);

  // While this holds, the thread must stop at system calls, so that the end of its wait is seen.
  bool watches_syscalls() const { return deadline_ns_ != 0; }
  void OnSyscallStop(const user_regs_struct& thread);

 private:
  uint64_t deadline_ns_ = 0;
  uint64_t syscall_ = 0;
};

}  // namespace pmud
