// Reads the tree of cgroups, of version 2.
//
// The kernel knows a cgroup by its id, which is the inode number of its folder. In a container,
// /proc/PID/cgroup gives paths that lead nowhere, so these functions go by the tree itself.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

struct CgroupFolder {
  uint64_t id = 0;
  std::string path;
  // Its index in the list that has this one. The top of the tree has none.
  std::optional<size_t> parent;
  uid_t owner = 0;
};

// Returns the folder on which the tree is mounted, and fails if it is not.
Result<std::string> CgroupRoot();

// Lists `top` and all the cgroups below it. Each comes after those that are nearer to the top.
std::vector<CgroupFolder> ListCgroups(const std::string& top);

// Lists the processes of a cgroup and of those below it.
std::vector<pid_t> ProcessesOfCgroup(const std::string& folder);

// Fails unless `folder` is a cgroup of version 2.
Result<uint64_t> CgroupIdOf(int folder);

bool IsCgroupRemoved(int folder);

// Returns 0 if the process is gone, or its cgroup is not in the tree.
uint64_t CgroupIdOfProcess(pid_t pid);

}  // namespace pmud
