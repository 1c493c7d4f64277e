// Which processes a command is about. With none of these set, it is about every process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace pmud {

struct TargetOptions {
  std::vector<pid_t> pids;
  // What -p was given in place of pids. Each means all processes of that name.
  std::vector<std::string> names;
  // The words after "--", which are a command to start and trace.
  std::vector<std::string> command;
  std::string cgroup;
  // As the user typed them.
  std::vector<std::string> containers;
  std::vector<std::string> pods;
  // Set if a selector chose those some time ago. One that is not running is then only left out.
  bool skips_stopped_containers = false;
  // Whether the targets' descendants are traced too.
  bool follow = false;
  // Where else to look for the debug files of the targets' code.
  std::vector<std::string> debug_folders;

  bool has_running_processes() const { return !pids.empty() || !names.empty(); }
  bool has_containers() const { return !containers.empty() || !pods.empty(); }
  bool has_cgroups() const { return !cgroup.empty() || has_containers(); }
  bool has_any() const { return has_running_processes() || !command.empty() || has_cgroups(); }
};

}  // namespace pmud
