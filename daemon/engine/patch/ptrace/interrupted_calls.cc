#include "daemon/engine/patch/ptrace/interrupted_calls.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

namespace pmud {

bool IsSafeToRestart(long number) {
  constexpr auto kNumbers =
      std::to_array<long>({SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
                           SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,  SYS_read,
                           SYS_readv,       SYS_write,        SYS_writev,          SYS_accept,
                           SYS_accept4,     SYS_connect,      SYS_recvfrom,        SYS_recvmsg,
                           SYS_recvmmsg,    SYS_sendto,       SYS_sendmsg,         SYS_sendmmsg,
                           SYS_sendfile,    SYS_splice,       SYS_preadv2,         SYS_pwritev2});
  return std::ranges::count(kNumbers, number) > 0;
}

bool IsShortTransfer(const Syscall& call) {
  if (call.result <= 0 || static_cast<uint64_t>(call.result) >= call.arguments[2]) return false;
  if (call.number == SYS_recvfrom) return static_cast<int>(call.arguments[3]) == MSG_WAITALL;
  return call.number == SYS_write || call.number == SYS_sendto;
}

}  // namespace pmud
