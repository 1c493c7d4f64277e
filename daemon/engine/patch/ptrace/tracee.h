// What is known of a traced thread, and of its address space. tracees.h keeps both up to date.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/engine/patch/memory/process_memory.h"
#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/open_handlers.h"
#include "daemon/engine/patch/ptrace/sleep_keeper.h"

namespace pmud {

// An injected call that took too long, and whose thread may still be in its instructions.
struct LateCall {
  pid_t tid = 0;
  uint64_t code_address = 0;
};

// The memory of a process. A child of vfork shares it for a while.
struct AddressSpace {
  pid_t pid = 0;
  ProcessMemory memory;
  std::set<pid_t> tids;
  // It has come from a fork or an exec while it was traced. Such a one is held from the start.
  bool is_new = false;
  // Each of its threads parks at its next stop, and stays so.
  bool is_held = false;
  bool stops_at_syscalls = false;
  // These threads stop at system calls even if the others do not.
  std::set<pid_t> watched_tids;
  // A stop may have ended a system call early, which could not be hidden.
  bool has_cut_call_short = false;
  OpenHandlers open_handlers;
  std::optional<LateCall> late_call;

  std::vector<pid_t> ListTids() const { return {tids.begin(), tids.end()}; }
};

using SpacePointer = std::shared_ptr<AddressSpace>;

struct Tracee {
  enum class Role { kTarget, kTargetFromExec, kUntracedChild };

  pid_t pid = 0;
  pid_t tid = 0;
  Role role = Role::kTarget;
  SpacePointer space;
  // It has just been created, and has yet to run.
  bool is_new = false;
  // Its parent cannot be stopped until it has gone, so it is never held.
  bool is_vfork_child = false;
  bool is_parked = false;
  bool is_in_group_stop = false;
  // It is in an injected call, for which its seccomp filter has been suspended.
  bool lacks_seccomp = false;
  InterruptedCalls interrupted;
  SleepKeeper sleep;

  bool has_late_call() const { return space->late_call && space->late_call->tid == tid; }
};

}  // namespace pmud
