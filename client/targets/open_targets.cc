#include "client/targets/open_targets.h"

#include <fcntl.h>

#include <set>

#include "client/targets/named_processes.h"
#include "common/limits.h"
#include "common/os/cgroups.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

Result<Fd> OpenTargetProcess(pid_t pid) {
  Result<Fd> pidfd = OpenPidfd(pid);
  if (pidfd.ok()) {
    const bool has_exited = IsReadable(pidfd->get());
    if (has_exited) return Fail("process {} has already exited. Name a running one.", pid);
    return pidfd;
  }
  const Result<std::string> thread_group = ReadStatusField(pid, "Tgid");
  if (!thread_group.ok()) return Fail("there is no process {}. Find its pid with pgrep.", pid);
  if (*thread_group == std::to_string(pid)) return pidfd.error();
  return Fail("{0} is a thread of process {1}. Use -p {1}.", pid, *thread_group);
}

// A server's workers come and go, so it is enough if one of the processes is still there.
Result<> OpenProcessesNamed(const std::string& name, std::vector<OpenedProcess>& processes) {
  PMUD_ASSIGN(const std::vector<pid_t> pids, FindProcessesNamed(name));
  const size_t before = processes.size();
  for (const pid_t pid : pids) {
    Result<Fd> pidfd = OpenTargetProcess(pid);
    if (pidfd.ok()) {
      processes.push_back({pid, name, *std::move(pidfd)});
    } else if (pid == pids.back() && processes.size() == before) {
      return pidfd.error();
    }
  }
  return Ok{};
}

// `name` is the cgroup's folder, or its name as /proc/PID/cgroup has it.
Result<Cgroup> OpenCgroup(const std::string& name) {
  for (const char* root : {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"}) {
    const std::string path = root + name;
    Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const bool is_cgroup = CgroupIdOf(folder.get()).ok();
    if (is_cgroup) return Cgroup{std::move(folder), ProcessesOfCgroup(path)};
  }
  return Fail(
      "{} is not a cgroup of version 2. Give its folder in /sys/fs/cgroup, or what follows 0:: in "
      "/proc/PID/cgroup.",
      name);
}

}  // namespace

Result<OpenedTargets> OpenTargets(const TargetOptions& targets) {
  OpenedTargets opened;
  for (const pid_t pid : targets.pids) {
    PMUD_ASSIGN(Fd pidfd, OpenTargetProcess(pid));
    opened.processes.push_back({pid, CommOf(pid), std::move(pidfd)});
  }
  for (const std::string& name : targets.names)
    PMUD_TRY(OpenProcessesNamed(name, opened.processes));
  if (opened.processes.size() > kMaxTargets)
    return Fail("-p has {} processes, and the limit is {}.", opened.processes.size(), kMaxTargets);
  PMUD_ASSIGN(opened.debug_folders, DebugFolders::Open(targets.debug_folders));
  if (!targets.cgroup.empty()) {
    PMUD_ASSIGN(opened.cgroup, OpenCgroup(targets.cgroup));
  }
  if (targets.has_containers()) {
    PMUD_ASSIGN(opened.containers, OpenContainers(targets));
  }
  return opened;
}

Result<> OpenFirstProcessesOfContainers(OpenedTargets& opened) {
  const std::set<pid_t> all(opened.containers.processes.begin(), opened.containers.processes.end());
  for (const pid_t pid : all) {
    const Result<std::string> parent = ReadStatusField(pid, "PPid");
    if (!parent.ok() || all.contains(ParseNumber<pid_t>(*parent).value_or(0))) continue;
    Result<Fd> pidfd = OpenTargetProcess(pid);
    if (pidfd.ok()) opened.processes.push_back({pid, CommOf(pid), *std::move(pidfd)});
  }
  if (opened.processes.empty()) return Fail("the container has just stopped. Name a running one.");
  return Ok{};
}

}  // namespace pmud
