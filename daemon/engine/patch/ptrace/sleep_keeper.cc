#include "daemon/engine/patch/ptrace/sleep_keeper.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "common/clock.h"
#include "daemon/engine/patch/ptrace/stop_events.h"

namespace pmud {
namespace {

// When these fail with EINTR they have done nothing. Those for sockets do so if one has a timeout.
constexpr auto kSafeToRestart =
    std::to_array<long>({SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                         SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
                         SYS_read,       SYS_readv,       SYS_write,        SYS_writev,
                         SYS_accept,     SYS_accept4,     SYS_connect,      SYS_recvfrom,
                         SYS_recvmsg,    SYS_recvmmsg,    SYS_sendto,       SYS_sendmsg,
                         SYS_sendmmsg,   SYS_sendfile,    SYS_splice,       SYS_preadv2,
                         SYS_pwritev2});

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

Timeout TimeoutOf(const user_regs_struct& thread, const ProcessMemory& memory) {
  switch (thread.orig_rax) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return {std::max(static_cast<int>(thread.r10), 0) * kNsPerMs, 0};
    case SYS_epoll_pwait2:
      return {ReadTimeoutNs(thread.r10, memory), 0};
    case SYS_io_getevents:
      return {ReadTimeoutNs(thread.r8, memory), 0};
    case SYS_rt_sigtimedwait:
      return {ReadTimeoutNs(thread.rdx, memory), -EAGAIN};
    case SYS_semtimedop:
      return {ReadTimeoutNs(thread.r10, memory), -EAGAIN};
    default:
      return {};
  }
}

long ResultOf(const user_regs_struct& thread) { return static_cast<long>(thread.rax); }

}  // namespace

bool WillRestartSyscall(const user_regs_struct& thread) {
  const long error = -ResultOf(thread);
  const bool is_restart_code =
      (error >= kFirstRestartCode && error <= kRestartWithoutHandler) || error == kRestartWithBlock;
  return static_cast<long>(thread.orig_rax) >= 0 && is_restart_code;
}

void SleepKeeper::OnStop(pid_t tid, const ProcessMemory& memory) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || ResultOf(*thread) != -EINTR) return;
  if (std::ranges::count(kSafeToRestart, static_cast<long>(thread->orig_rax)) == 0) return;
  thread->rax = -kRestartWithoutHandler;

  const Timeout timeout = TimeoutOf(*thread, memory);
  if (timeout.ns > 0 && deadline_ns_ == 0) {
    deadline_ns_ = NowNs() + timeout.ns;
    syscall_ = thread->orig_rax;
  } else if (timeout.ns > 0 && NowNs() >= deadline_ns_) {
    thread->rax = timeout.result;
    deadline_ns_ = 0;
  }
  SetRegisters(tid, *thread);
}

void SleepKeeper::OnSyscallStop(const user_regs_struct& thread) {
  // At a call's entry, the kernel shows ENOSYS as its result.
  const bool goes_on = ResultOf(thread) == -ENOSYS || ResultOf(thread) == -EINTR;
  if (!goes_on || thread.orig_rax != syscall_) deadline_ns_ = 0;
}

}  // namespace pmud
