#include "symbolizer/privileges.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

namespace pmud {
namespace {

#ifdef PMUD_SANITIZED
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

// Sanitizers reserve terabytes for themselves.
constexpr rlim_t kMaxHeapBytes = kIsSanitized ? RLIM_INFINITY : rlim_t{8} << 30;

void Lower(__rlimit_resource resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  setrlimit(resource, &limit);
}

Result<> LimitSystemCalls(Job job) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  int code = filter ? 0 : -ENOMEM;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> tests = {}) {
    if (code == 0)
      code =
          seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, tests.size(), tests.begin());
  };
  for (const int call : {SCMP_SYS(brk),          SCMP_SYS(clock_gettime),
                         SCMP_SYS(close),        SCMP_SYS(exit),
                         SCMP_SYS(exit_group),   SCMP_SYS(fstat),
                         SCMP_SYS(ftruncate),    SCMP_SYS(futex),
                         SCMP_SYS(getpid),       SCMP_SYS(getrandom),
                         SCMP_SYS(gettid),       SCMP_SYS(getuid),
                         SCMP_SYS(geteuid),      SCMP_SYS(lseek),
                         SCMP_SYS(madvise),      SCMP_SYS(memfd_create),
                         SCMP_SYS(mmap),         SCMP_SYS(mprotect),
                         SCMP_SYS(mremap),       SCMP_SYS(munmap),
                         SCMP_SYS(poll),         SCMP_SYS(ppoll),
                         SCMP_SYS(pread64),      SCMP_SYS(read),
                         SCMP_SYS(recvmsg),      SCMP_SYS(restart_syscall),
                         SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
                         SCMP_SYS(rt_sigreturn), SCMP_SYS(sched_yield),
                         SCMP_SYS(sendmsg),      SCMP_SYS(sigaltstack),
                         SCMP_SYS(sysinfo),      SCMP_SYS(write),
                         SCMP_SYS(writev)}) {
    allow(call);
  }
  for (const scmp_datum_t command : {F_GETFD, F_GETFL, F_DUPFD_CLOEXEC})
    allow(SCMP_SYS(fcntl), {{1, SCMP_CMP_EQ, command}});
  allow(SCMP_SYS(tgkill), {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(getpid())}});  // abort
  if (kIsSanitized) allow(SCMP_SYS(pipe2));  // how they test whether memory can be read
  if (job == Job::kParsing) {
    allow(SCMP_SYS(newfstatat), {{3, SCMP_CMP_EQ, AT_EMPTY_PATH}});  // libc's fstat
  } else {
    allow(SCMP_SYS(openat), {{2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY}});
    for (const int call :
         {SCMP_SYS(access), SCMP_SYS(arch_prctl), SCMP_SYS(faccessat), SCMP_SYS(getcwd),
          SCMP_SYS(newfstatat), SCMP_SYS(readlink), SCMP_SYS(readlinkat),
          SCMP_SYS(sched_getaffinity), SCMP_SYS(sendfile), SCMP_SYS(uname)}) {
      allow(call);
    }
    allow(SCMP_SYS(prlimit64), {{2, SCMP_CMP_EQ, 0}});  // only to read
  }
  if (code == 0) code = seccomp_load(filter.get());
  return code == 0
             ? Result<>(Ok{})
             : SystemError(
                   -code,
                   "cannot limit its system calls. It needs a kernel with CONFIG_SECCOMP_FILTER");
}

}  // namespace

Result<> GiveUpPrivileges(const char* name, Job job, uid_t uid, gid_t gid) {
  prctl(PR_SET_NAME, name);
  if (geteuid() == 0 && (setgroups(0, nullptr) != 0 || setresgid(gid, gid, gid) != 0 ||
                         setresuid(uid, uid, uid) != 0)) {
    return FailErrno("{} cannot give up root", name);
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
      prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || chdir("/") != 0) {
    return FailErrno("{} cannot confine itself", name);
  }
  Lower(RLIMIT_DATA, kMaxHeapBytes);
  Lower(RLIMIT_CORE, 0);
  return LimitSystemCalls(job).Context(name);
}

}  // namespace pmud
