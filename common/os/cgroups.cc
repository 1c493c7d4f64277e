#include "common/os/cgroups.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/os/fd.h"
#include "common/text.h"

namespace pmud {
namespace {

std::vector<pid_t> OwnProcessesOfCgroup(const std::string& folder) {
  std::vector<pid_t> pids;
  const Result<std::string> listed = ReadFile(folder + "/cgroup.procs");
  if (!listed.ok()) return pids;
  for (const std::string_view line : Split(*listed, '\n')) {
    // A process outside our pid namespace is listed as 0.
    const pid_t pid = ParseNumber<pid_t>(line).value_or(0);
    if (pid != 0) pids.push_back(pid);
  }
  return pids;
}

// Returns what follows "0::" in /proc/PID/cgroup.
std::optional<std::string> CgroupPathOfProcess(pid_t pid) {
  const Result<std::string> lines = ReadFile(fmt::format("/proc/{}/cgroup", pid));
  if (!lines.ok()) return std::nullopt;
  for (const std::string_view line : Split(*lines, '\n')) {
    if (line.starts_with("0::")) return std::string(line.substr(3));
  }
  return std::nullopt;
}

bool HoldsProcess(const std::string& folder, pid_t pid) {
  const std::vector<pid_t> pids = OwnProcessesOfCgroup(folder);
  return std::ranges::count(pids, pid) > 0;
}

}  // namespace

Result<std::string> CgroupRoot() {
  // The second is where systemd mounts it beside the cgroups of version 1.
  for (const char* folder : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    struct statfs system {};
    const bool is_mounted = statfs(folder, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
    if (is_mounted) return std::string(folder);
  }
  return Fail(
      "containers are known by their cgroups of version 2, and /sys/fs/cgroup has none. Boot with "
      "systemd.unified_cgroup_hierarchy=1, or use -p PID --follow.");
}

std::vector<CgroupFolder> ListCgroups(const std::string& top) {
  std::vector<CgroupFolder> cgroups;
  std::vector<size_t> with_children;
  const auto add = [&](const std::string& path, std::optional<size_t> parent) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return;
    // Each folder inside adds a link. Most cgroups have none, and need not be read.
    if (status.st_nlink > 2) with_children.push_back(cgroups.size());
    cgroups.push_back({status.st_ino, path, parent, status.st_uid});
  };
  add(top, std::nullopt);
  // The list grows meanwhile.
  for (size_t next = 0; next < with_children.size(); ++next) {  // NOLINT(modernize-loop-convert)
    const size_t parent = with_children[next];
    std::error_code error;
    for (std::filesystem::directory_iterator entry(cgroups[parent].path, error), end;
         !error && entry != end; entry.increment(error)) {
      std::error_code ignored;
      if (entry->is_directory(ignored)) add(entry->path(), parent);
    }
  }
  return cgroups;
}

std::vector<pid_t> ProcessesOfCgroup(const std::string& folder) {
  std::vector<pid_t> pids;
  for (const CgroupFolder& cgroup : ListCgroups(folder)) {
    const std::vector<pid_t> own = OwnProcessesOfCgroup(cgroup.path);
    pids.insert(pids.end(), own.begin(), own.end());
  }
  return pids;
}

Result<uint64_t> CgroupIdOf(int folder) {
  struct statfs system {};
  struct stat status {};
  if (fstatfs(folder, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
      fstat(folder, &status) != 0 || !S_ISDIR(status.st_mode)) {
    return Fail("the descriptor is not of a cgroup of version 2");
  }
  return uint64_t{status.st_ino};
}

bool IsCgroupRemoved(int folder) {
  return faccessat(folder, "cgroup.procs", F_OK, 0) != 0 && errno == ENOENT;
}

uint64_t CgroupIdOfProcess(pid_t pid) {
  const Result<std::string> root = CgroupRoot();
  const std::optional<std::string> path = CgroupPathOfProcess(pid);
  if (!root.ok() || !path) return 0;
  // A cgroup namespace moves the start of every path. We have none, if ours leads to us.
  const std::string own_path = CgroupPathOfProcess(getpid()).value_or("");
  const bool paths_are_whole = own_path != "/" ? access((*root + own_path).c_str(), F_OK) == 0
                                               : HoldsProcess(*root, getpid());
  if (paths_are_whole && !path->starts_with("/..")) {
    struct stat status {};
    return stat((*root + *path).c_str(), &status) == 0 ? status.st_ino : 0;
  }
  const std::string_view name = BaseName(*path);
  const bool has_name = !name.empty() && name != "..";
  for (const CgroupFolder& cgroup : ListCgroups(*root)) {
    const bool may_be_it = !has_name || BaseName(cgroup.path) == name;
    if (may_be_it && HoldsProcess(cgroup.path, pid)) return cgroup.id;
  }
  return 0;
}

}  // namespace pmud
