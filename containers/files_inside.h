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

// Returns the process whose root, environment and working folder stand for the container's. That is
// not one of the runtime's, which has the host's root while it enters.
std::optional<pid_t> MainProcessOf(const std::vector<pid_t>& processes);

// `label` is a path, a command on the process's PATH, or the name of a library.
std::optional<FileInside> FindInside(pid_t pid, const std::string& label);

}  // namespace pmud
