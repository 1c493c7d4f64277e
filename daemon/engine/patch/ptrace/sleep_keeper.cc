#include "daemon/engine/patch/ptrace/sleep_keeper.h"

#include <sys/syscall.h>

#include <algorithm>

#include "common/clock.h"
#include "daemon/engine/patch/ptrace/interrupted_calls.h"

namespace pmud {
namespace {

uint64_t ReadTimeoutNs(uint64_t address, const ProcessMemory& memory) {
  const timespec timeout = memory.ReadAs<timespec>(address).value_or(timespec{});
  const bool never_ends = timeout.tv_sec > INT32_MAX;
  return never_ends ? 0 : timeout.tv_sec * kNsPerSecond + timeout.tv_nsec;
}

struct Timeout {
  // It is 0 if the call has none that is known.
  uint64_t ns = 0;
  // What the call returns when it is over.
  long result = 0;
};

Timeout TimeoutOf(const Syscall& call, const ProcessMemory& memory) {
  switch (call.number) {
    case SYS_epoll_pwait:
      return {std::max(static_cast<int>(call.arguments[3]), 0) * kNsPerMs, 0};
    case SYS_epoll_pwait2:
      return {ReadTimeoutNs(call.arguments[3], memory), 0};
    case SYS_io_getevents:
      return {ReadTimeoutNs(call.arguments[4], memory), 0};
    case SYS_rt_sigtimedwait:
      return {ReadTimeoutNs(call.arguments[2], memory), -EAGAIN};
    case SYS_semtimedop:
      return {ReadTimeoutNs(call.arguments[3], memory), -EAGAIN};
    default:
      return {};
  }
}

}  // namespace

void SleepKeeper::OnStop(pid_t tid, int signal, const Syscall& call, const ProcessMemory& memory) {
  if (call.result != -EINTR) return;
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread) return;

  const Timeout timeout = TimeoutOf(call, memory);
  // A watched call stops as it begins again, and fails with EINTR if the daemon dies just then. So
  // a stop of pmud's own, which is rarely followed by another, does not have it watched.
  const bool is_first = timeout.ns > 0 && deadline_ns_ == 0;
  if (is_first && signal == 0 && NowNs() >= unwatched_until_ns_) {
    unwatched_until_ns_ = NowNs() + timeout.ns;
  } else if (is_first) {
    deadline_ns_ = NowNs() + timeout.ns;
    syscall_ = call.number;
  }
  if (timeout.ns > 0 && deadline_ns_ != 0 && NowNs() >= deadline_ns_) {
    SetSyscallResult(*thread, timeout.result);
    deadline_ns_ = 0;
  } else {
    RestartSyscall(*thread, call);
  }
  SetRegisters(tid, *thread);
}

void SleepKeeper::OnSyscallStop(const Syscall& call) {
  const bool goes_on = call.result == -ENOSYS || call.result == -EINTR;
  if (!goes_on || call.number != syscall_) deadline_ns_ = 0;
}

}  // namespace pmud
