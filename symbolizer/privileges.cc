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

void LowerLimit(__rlimit_resource resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_max = std::min(limit.rlim_max, most);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
}

// Builds a seccomp filter. It keeps the first error, which Install reports.
class SystemCallFilter {
 public:
  // Each test is of one argument, by its index.
  void Allow(int call, std::initializer_list<scmp_arg_cmp> tests = {}) {
    if (status_ != 0) return;
    status_ =
        seccomp_rule_add_array(filter_.get(), SCMP_ACT_ALLOW, call, tests.size(), tests.begin());
  }

  Result<> Install() {
    if (status_ == 0) status_ = seccomp_load(filter_.get());
    if (status_ == 0) return Ok{};
    return SystemError(
        -status_, "cannot limit its system calls. It needs a kernel with CONFIG_SECCOMP_FILTER");
  }

 private:
  const std::unique_ptr<void, decltype(&seccomp_release)> filter_{
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release};
  int status_ = filter_ ? 0 : -ENOMEM;
};

// What any job needs: memory, signals, and the descriptors that it has.
void AllowComputing(SystemCallFilter& filter) {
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
    filter.Allow(call);
  }
  for (const scmp_datum_t command : {F_GETFD, F_GETFL, F_DUPFD_CLOEXEC})
    filter.Allow(SCMP_SYS(fcntl), {{1, SCMP_CMP_EQ, command}});
  // abort() signals its own process.
  filter.Allow(SCMP_SYS(tgkill), {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(getpid())}});
  // Sanitizers use a pipe to test whether memory can be read.
  if (kIsSanitized) filter.Allow(SCMP_SYS(pipe2));
}

// What the loader needs to find a library's dependencies and read them.
void AllowLoading(SystemCallFilter& filter) {
  filter.Allow(SCMP_SYS(openat),
               {{2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY}});
  for (const int call :
       {SCMP_SYS(access), SCMP_SYS(arch_prctl), SCMP_SYS(faccessat), SCMP_SYS(getcwd),
        SCMP_SYS(newfstatat), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(sched_getaffinity),
        SCMP_SYS(sendfile), SCMP_SYS(uname)}) {
    filter.Allow(call);
  }
  // It may read a limit, but not set one.
  filter.Allow(SCMP_SYS(prlimit64), {{2, SCMP_CMP_EQ, 0}});
}

Result<> LimitSystemCalls(HelperJob job) {
  SystemCallFilter filter;
  AllowComputing(filter);
  if (job == HelperJob::kParsing) {
    // This is how libc implements fstat.
    filter.Allow(SCMP_SYS(newfstatat), {{3, SCMP_CMP_EQ, AT_EMPTY_PATH}});
  } else {
    AllowLoading(filter);
  }
  return filter.Install();
}

bool BecomeUser(uid_t uid, gid_t gid) {
  return setgroups(0, nullptr) == 0 && setresgid(gid, gid, gid) == 0 &&
         setresuid(uid, uid, uid) == 0;
}

}  // namespace

Result<> GiveUpPrivileges(const char* name, HelperJob job, uid_t uid, gid_t gid) {
  prctl(PR_SET_NAME, name);
  if (geteuid() == 0) {
    if (!BecomeUser(uid, gid)) return FailErrno("{} cannot give up root", name);
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
      prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || chdir("/") != 0) {
    return FailErrno("{} cannot confine itself", name);
  }
  LowerLimit(RLIMIT_DATA, kMaxHeapBytes);
  LowerLimit(RLIMIT_CORE, 0);
  return LimitSystemCalls(job).Context(name);
}

}  // namespace pmud
