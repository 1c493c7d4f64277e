// Keeps a stop from showing in the system call that a thread was sleeping in.
//
// The kernel restarts most calls by itself. A few, such as epoll_wait, fail with EINTR instead.
// This has them restarted too, unless a signal's handler runs.
//
// A restarted call begins its timeout again. A traced thread also stops for the signals that it
// ignores, so a steady stream of those could keep it from ever timing out. So where the timeout is
// an argument, this remembers when it is over, and ends the wait at the first stop after that.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

class SleepKeeper {
 public:
  // `call` is what InterruptedCalls has found at a stop of the thread. `signal` is 0 if pmud has
  // asked for that stop.
  void OnStop(pid_t tid, int signal, const Syscall& call, const ProcessMemory& memory);

  // While this holds, the thread must stop at system calls, so that the end of its wait is seen.
  bool watches_syscalls() const { return deadline_ns_ != 0; }
  void OnSyscallStop(const Syscall& call);

 private:
  uint64_t deadline_ns_ = 0;
  long syscall_ = 0;
  // The call that was last restarted without being watched is over by this time.
  uint64_t unwatched_until_ns_ = 0;
};

}  // namespace pmud
