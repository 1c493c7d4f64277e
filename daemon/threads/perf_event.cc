#include "daemon/threads/perf_event.h"

#include <bpf/libbpf.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/clock.h"

namespace pmud {
namespace {

// A CPU that cannot be taken offline has no "online" file, and one that is absent has no folder.
bool IsOnline(int cpu) {
  const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
  const Result<std::string> online = ReadFile(folder + "/online");
  if (online.ok()) return online->starts_with('1');
  return access(folder.c_str(), F_OK) == 0;
}

// The kernel makes this folder anew whenever the CPU comes online, so its inode reveals even a CPU
// that left and came back between two looks. It is 0 while there is no such folder.
ino_t TopologyInode(int cpu) {
  struct stat folder {};
  stat(fmt::format("/sys/devices/system/cpu/cpu{}/topology", cpu).c_str(), &folder);
  return folder.st_ino;
}

}  // namespace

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
    if (IsOnline(cpu)) cpus.push_back(cpu);
  }
  if (cpus.empty()) cpus.push_back(0);
  return cpus;
}

bool CpuWatch::IsDue() const { return NowNs() >= next_look_ns_; }

std::vector<int> CpuWatch::TakeNewCpus() {
  next_look_ns_ = NowNs() + 500 * kNsPerMs;
  std::vector<int> cpus;
  const std::map<int, ino_t> before = std::exchange(known_, {});
  for (int cpu = 0; cpu < PossibleCpus(); ++cpu) {
    const ino_t inode = TopologyInode(cpu);
    known_[cpu] = inode;
    if (!before.contains(cpu) || before.at(cpu) != inode) cpus.push_back(cpu);
  }
  if (cpus.empty()) return cpus;
  const std::vector<int> online = OnlineCpus();
  const auto is_offline = [&](int cpu) { return !std::ranges::binary_search(online, cpu); };
  // A CPU that has its folder but is still on its way up must count as new at the next look.
  for (const int cpu : cpus) {
    if (is_offline(cpu)) known_[cpu] = 0;
  }
  std::erase_if(cpus, is_offline);
  return cpus;
}

}  // namespace pmud
