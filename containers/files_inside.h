// Finds the FILE of a SPEC among a container's own files.
//
// On the host, pmud asks the loader where a library is. A container's loader is nothing that root
// should run, so here it looks in the usual folders.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/os/fd.h"

namespace pmud {

struct FileInside {
  Fd file;
  std::string path;  // It is as the container sees it.
};

// Leaves out the runtime's own, which have the host's root while they enter the container. The
// root, the environment and the working folder of the first that is left stand for the container's.
std::vector<pid_t> ProcessesInside(std::vector<pid_t> processes);

// `label` is a path, a command on the process's PATH, or the name of a library.
std::optional<FileInside> FindInside(pid_t pid, const std::string& label);

}  // namespace pmud
