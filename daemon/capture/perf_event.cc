#include "daemon/capture/perf_event.h"

#include <bpf/libbpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace pmud {

Result<Fd> OpenPerfEvent(perf_event_attr attributes, pid_t pid, int cpu) {
  attributes.size = sizeof attributes;
  Fd event(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
  const int code = errno;
  if (!event.valid()) return Error{ErrnoText(code), code};
  return event;
}

int PossibleCpus() { return std::max(libbpf_num_possible_cpus(), 1); }

std::vector<int> OnlineCpus() {
  std::vector<int> cpus;
  for (int cpu = 0; cpu < PossibleCpus(); ++cpu) {
    // A CPU that cannot be taken offline has no such file, and one that is absent has no folder.
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
    const Result<std::string> online = ReadFile(folder + "/online");
    if (online.ok() ? online->starts_with('1') : access(folder.c_str(), F_OK) == 0) {
      cpus.push_back(cpu);
    }
  }
  if (cpus.empty()) cpus.push_back(0);
  return cpus;
}

}  // namespace pmud
