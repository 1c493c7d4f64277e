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
                         SYS_sendmmsg,   SYS_sendfile,    SYS_splice});

// Returns 0 for any other call, and for a wait without a timeout.
uint64_t EpollTimeoutNs(const user_regs_struct& thread) {
  if (thread.orig_rax != SYS_epoll_wait && thread.orig_rax != SYS_epoll_pwait) return 0;
  return std::max(static_cast<int>(thread.r10), 0) * kNsPerMs;
}

long ResultOf(const user_regs_struct& thread) { return static_cast<long>(thread.rax); }

}  // namespace

bool WillRestartSyscall(const user_regs_struct& thread) {
  const long error = -ResultOf(thread);
  const bool is_restart_code =
      (error >= kFirstRestartCode && error <= kRestartWithoutHandler) || error == kRestartWithBlock;
  return static_cast<long>(thread.orig_rax) >= 0 && is_restart_code;
}

void SleepKeeper::OnStop(pid_t tid) {
  std::optional<user_regs_struct> thread = RegistersOf(tid);
  if (!thread || ResultOf(*thread) != -EINTR) return;
  if (std::ranges::count(kSafeToRestart, static_cast<long>(thread->orig_rax)) == 0) return;
  thread->rax = -kRestartWithoutHandler;

  const uint64_t timeout_ns = EpollTimeoutNs(*thread);
  if (timeout_ns > 0 && deadline_ns_ == 0) {
    deadline_ns_ = NowNs() + timeout_ns;
  } else if (timeout_ns > 0 && NowNs() >= deadline_ns_) {
    thread->rax = 0;
    deadline_ns_ = 0;
  }
  SetRegisters(tid, *thread);
}

void SleepKeeper::OnSyscallStop(const user_regs_struct& thread) {
  // At a call's entry, the kernel shows ENOSYS as its result.
  const bool goes_on = ResultOf(thread) == -ENOSYS || ResultOf(thread) == -EINTR;
  if (!goes_on || EpollTimeoutNs(thread) == 0) deadline_ns_ = 0;
}

}  // namespace pmud
