// Which processes a command is about. With none of these set, it is about every process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace pmud {

struct TargetOptions {
  std::vector<pid_t> pids;
  // The words after "--", which are a command to start and trace.
  std::vector<std::string> command;
  std::string cgroup;
  // Whether the targets' descendants are traced too.
  bool follow = false;
};

}  // namespace pmud
