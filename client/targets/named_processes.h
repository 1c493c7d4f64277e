// Finds the processes that -p NAME means.
//
// A process has several names, and people know it by whichever ps shows them: the kernel's, which
// is cut to 15 bytes, that of its program's file, and the first word of its command line. A name
// that has a slash is the path of the program.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

// Says which processes it found, and fails if there is none that the user may look into.
Result<std::vector<pid_t>> FindProcessesNamed(const std::string& name);

// Returns the kernel's name for the process, or "" if it is gone.
std::string CommOf(pid_t pid);

}  // namespace pmud
