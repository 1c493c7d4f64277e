#include "daemon/symbolizer/privileges.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace pmud {
namespace {

constexpr uid_t kNobody = 65534;

// Sanitizers reserve terabytes for themselves.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr rlim_t kMaxHeapBytes = RLIM_INFINITY;
#else
constexpr rlim_t kMaxHeapBytes = rlim_t{8} << 30;
#endif

void Lower(__rlimit_resource resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  setrlimit(resource, &limit);
}

}  // namespace

Result<> GiveUpPrivileges(const char* name) {
  prctl(PR_SET_NAME, name);
  if (geteuid() == 0 && (setgroups(0, nullptr) != 0 || setresgid(kNobody, kNobody, kNobody) != 0 ||
                         setresuid(kNobody, kNobody, kNobody) != 0)) {
    return FailErrno("{} cannot give up root", name);
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
      prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || chdir("/") != 0) {
    return FailErrno("{} cannot confine itself", name);
  }
  Lower(RLIMIT_DATA, kMaxHeapBytes);
  Lower(RLIMIT_CORE, 0);
  return Ok{};
}

}  // namespace pmud
