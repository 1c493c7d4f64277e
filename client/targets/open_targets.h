// The cgroup of --cgroup, and who is in it now.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/os/fd.h"

namespace pmud {

struct Cgroup {
  Fd folder;
  std::vector<pid_t> processes;  // of the cgroups below it too
};

// `name` is its folder, or its name as /proc/PID/cgroup has it. An empty name gives no folder.
Result<Cgroup> OpenCgroup(const std::string& name);

}  // namespace pmud
