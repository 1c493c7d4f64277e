#include "daemon/engine/patch/ptrace/open_handlers.h"

#include <sys/syscall.h>

#include <algorithm>

namespace pmud {
namespace {

// A handler that leaves by siglongjmp never returns. It then counts as open for good.
constexpr int kMaxStops = 64;
constexpr size_t kMaxOpenHandlers = 1024;

}  // namespace

void OpenHandlers::Add(pid_t tid, const user_regs_struct& thread) {
  if (interrupted_sps_.size() == kMaxOpenHandlers) return;
  interrupted_sps_.emplace(SpOf(thread), tid);
  stops_left_[tid] = kMaxStops;
}

void OpenHandlers::OnSyscallStop(pid_t tid, const Syscall& call, const ProcessMemory& memory) {
  if (!watches(tid)) return;
  if (call.number == SYS_rt_sigreturn) {
    const uint64_t saved_sp = AddressOfSavedSp(RegistersOf(tid).value_or(user_regs_struct{}));
    const auto handler = interrupted_sps_.find(memory.ReadAs<uint64_t>(saved_sp).value_or(0));
    if (handler != interrupted_sps_.end()) interrupted_sps_.erase(handler);
  }
  const auto is_own = [tid](const auto& sp_and_tid) { return sp_and_tid.second == tid; };
  --stops_left_[tid];
  if (stops_left_[tid] == 0 || std::ranges::none_of(interrupted_sps_, is_own))
    stops_left_.erase(tid);
}

}  // namespace pmud
