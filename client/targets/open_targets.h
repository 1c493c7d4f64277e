// Opens the processes of -p and the cgroups of the other targets. The daemon gets their
// descriptors rather than numbers or paths, so a pid that is used again can never be taken for the
// target.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "client/targets/found_file.h"
#include "client/targets/open_containers.h"
#include "client/targets/target_options.h"
#include "common/os/fd.h"

namespace pmud {

struct Cgroup {
  // It is invalid if there is no --cgroup.
  Fd folder;
  // Those that are in it now, or in a cgroup below it.
  std::vector<pid_t> processes;
};

struct OpenedProcess {
  pid_t pid = 0;
  // The name by which the user chose it, or else the kernel's.
  std::string name;
  Fd pidfd;
};

struct OpenedTargets {
  std::vector<OpenedProcess> processes;
  Cgroup cgroup;
  OpenedContainers containers;
  DebugFolders debug_folders;
};

// Fails, and names the fix, for a pid that is not a running process or a path that is no cgroup.
Result<OpenedTargets> OpenTargets(const TargetOptions& targets);

// Adds to `opened.processes` those from which all the others in the containers descend.
Result<> OpenFirstProcessesOfContainers(OpenedTargets& opened);

}  // namespace pmud
