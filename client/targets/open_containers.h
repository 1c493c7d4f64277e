// Opens the cgroups of --container and --pod. A process that joins one later is in the trace too.
#pragma once

#include <sys/types.h>

#include <vector>

#include "client/targets/target_options.h"
#include "common/container_name.h"
#include "common/os/fd.h"

namespace pmud {

struct OpenedContainers {
  struct Cgroup {
    Fd folder;
    // For the cgroup of a whole pod, it has no container.
    ContainerName name;
  };
  std::vector<Cgroup> cgroups;
  // Those that are in them now, but for the pods' sandboxes.
  std::vector<pid_t> processes;
  // One for each container, through which its files are found.
  std::vector<pid_t> main_processes;
};

Result<OpenedContainers> OpenContainers(const TargetOptions& targets);

}  // namespace pmud
