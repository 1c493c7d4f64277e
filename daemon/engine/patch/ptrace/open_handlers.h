// The signal handlers of one address space that have interrupted pmud's code, and have yet to
// return.
//
// A handler may switch to another stack, as a scheduler of green threads does. No search of the
// threads' stacks finds it then, but it will still return into pmud's code. So its thread stops at
// system calls until that return has been seen.
#pragma once

#include <sys/types.h>

#include <map>

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

class OpenHandlers {
 public:
  bool empty() const { return interrupted_sps_.empty(); }
  bool watches(pid_t tid) const { return stops_left_.contains(tid); }

  // The thread is about to enter a handler.
  void Add(pid_t tid, const user_regs_struct& thread);
  void OnSyscallStop(pid_t tid, const Syscall& call, const ProcessMemory& memory);
  void OnDeparture(pid_t tid) { stops_left_.erase(tid); }
  void InheritFrom(const OpenHandlers& parent) { interrupted_sps_ = parent.interrupted_sps_; }

 private:
  // The value is the thread that was interrupted.
  std::multimap<uint64_t, pid_t> interrupted_sps_;
  std::map<pid_t, int> stops_left_;
};

}  // namespace pmud
