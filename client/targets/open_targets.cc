#include "client/targets/open_targets.h"

#include <fcntl.h>

#include <filesystem>

#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

void AddProcesses(const fs::path& folder, std::vector<pid_t>& processes) {
  const Result<std::string> listed = ReadFile(folder / "cgroup.procs");
  if (!listed.ok()) return;
  for (const std::string_view line : Split(*listed, '\n'))
    processes.push_back(ParseNumber<pid_t>(line).value_or(0));
}

}  // namespace

Result<Cgroup> OpenCgroup(const std::string& name) {
  if (name.empty()) return Cgroup();
  for (const char* root : {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"}) {
    const std::string path = root + name;
    Cgroup cgroup{Fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))};
    if (!CgroupIdOf(cgroup.folder.get()).ok()) continue;
    AddProcesses(path, cgroup.processes);
    std::error_code error;
    for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error)) AddProcesses(entry->path(), cgroup.processes);
    }
    return cgroup;
  }
  return Fail(
      "{} is not a cgroup of version 2. Give its folder in /sys/fs/cgroup, or what follows 0:: in "
      "/proc/PID/cgroup.",
      name);
}

}  // namespace pmud
