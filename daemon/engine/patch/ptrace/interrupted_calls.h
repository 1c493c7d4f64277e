// Finds the system call that a stop has interrupted in one thread, and has it made again.
//
// On x86-64 the registers say all that is needed. interrupted_calls_arm64.cc explains why they do
// not there, and what the members are for.
#pragma once

#include <string>
#include <utility>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

// When these fail with EINTR they have done nothing. Those for sockets do so if one has a timeout.
bool IsSafeToRestart(long number);
// Whether a write, a send, or a recv with MSG_WAITALL has moved only some of its bytes.
bool IsShortTransfer(const Syscall& call);

class InterruptedCalls {
 public:
  // Call this just before the thread is asked to park.
  void BeforeStop(pid_t tid);
  // Call this when the thread has parked, with `signal` 0, or is about to get a signal. Returns the
  // call that it has just come out of, if that is safe to restart and may have been cut short.
  std::optional<Syscall> OnStop(pid_t tid, int signal, const ProcessMemory& memory);

  // While this holds, the thread must stop at system calls.
  bool watches_syscalls() const { return watches_syscalls_; }
  // Returns whether the thread must park next, since only a parked thread's call is restarted.
  bool OnSyscallStop(pid_t tid, const Syscall& call);

  // Whether a call may have been cut short, and was not found, since this was last asked.
  bool TakeMissedCall() { return std::exchange(has_missed_call_, false); }

 private:
  // What /proc showed before a stop.
  struct Sighting {
    std::string line;
    // How far the thread had got. It is unset if the thread was stopped, and so cannot have gone
    // on.
    std::optional<uint64_t> progress;
  };

  std::optional<Sighting> sighting_;
  Syscall last_failed_;
  bool watches_syscalls_ = false;
  bool has_missed_call_ = false;
};

// These change only the copy of the registers. With the first, the call is made again unless a
// signal's handler runs. It may have another second and third argument now.
void RestartSyscall(user_regs_struct& thread, const Syscall& call);
void SetSyscallResult(user_regs_struct& thread, long result);

}  // namespace pmud
