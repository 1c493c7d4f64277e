#include "daemon/why/wait_kinds.h"

#include <seccomp.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace pmud {
namespace {

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::string> ListSyscalls() {
  constexpr int kMaxSyscalls = 1024;
  std::vector<std::string> names(kMaxSyscalls);
  for (int number = 0; number < kMaxSyscalls; ++number) {
    const std::unique_ptr<char, decltype(&std::free)> name(
        seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), std::free);
    if (name) names[number] = name.get();
  }
  return names;
}

// A `select` on no descriptor is an old way to sleep.
std::optional<pb::Wait::Kind> KindOfSyscall(std::string_view name, uint64_t first_argument) {
  if (IsOneOf(name, {"select", "pselect6"}) && static_cast<int>(first_argument) == 0)
    return pb::Wait::KIND_SLEEP;
  if (IsOneOf(name, {"select", "pselect6", "poll", "ppoll", "epoll_wait", "epoll_pwait",
                     "epoll_pwait2", "io_uring_enter"}))
    return pb::Wait::KIND_POLL;
  if (IsOneOf(name, {"futex", "futex_wait", "futex_waitv", "flock", "semop", "semtimedop"}))
    return pb::Wait::KIND_LOCK;
  if (IsOneOf(name, {"fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync",
                     "io_getevents", "io_pgetevents"}))
    return pb::Wait::KIND_DISK;
  if (IsOneOf(name, {"accept", "accept4", "connect", "recvfrom", "recvmsg", "recvmmsg", "sendto",
                     "sendmsg", "sendmmsg"}))
    return pb::Wait::KIND_NETWORK;
  if (IsOneOf(name, {"nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", "rt_sigtimedwait"}))
    return pb::Wait::KIND_SLEEP;
  if (IsOneOf(name, {"wait4", "waitid"})) return pb::Wait::KIND_CHILD;
  return std::nullopt;
}

}  // namespace

std::string_view SyscallName(int number) {
  static const std::vector<std::string> names = ListSyscalls();
  if (number < 0 || number >= std::ssize(names)) return {};
  return names[number];
}

pb::Wait::Kind KindOfWait(const ThreadSnapshot& thread) {
  const KernelStack& kernel = *thread.kernel_stack;
  if (kernel.is_in_page_fault) return pb::Wait::KIND_PAGE_FAULT;
  const std::string_view syscall = SyscallName(thread.syscall);
  const std::optional<pb::Wait::Kind> kind = KindOfSyscall(syscall, thread.first_argument);
  if (kind) return *kind;
  if (thread.is_in_iowait) return pb::Wait::KIND_DISK;
  if (kernel.wait_kind) return *kernel.wait_kind;
  // Unless it was for a lock, these wait only for a child that shares their memory.
  if (IsOneOf(syscall, {"vfork", "clone", "clone3"})) return pb::Wait::KIND_CHILD;
  return pb::Wait::KIND_OTHER;
}

std::string_view KernelActivityOf(const ThreadSnapshot& thread) {
  const KernelStack& kernel = *thread.kernel_stack;
  if (kernel.functions.empty()) return {};
  if (kernel.is_in_uprobe) return "uprobe";
  if (kernel.is_in_page_fault) return "page-fault";
  if (kernel.context == KernelStack::Context::kInterrupt) return "interrupt";
  const std::string_view syscall = SyscallName(thread.syscall);
  return syscall.empty() ? "other" : syscall;
}

}  // namespace pmud
