// The sandbox. A target's files may be hostile, so a process calls this before it reads one. If a
// file then takes the process over, it finds no rights, few system calls and a limited heap.
#pragma once

#include <sys/types.h>

#include "common/result.h"

namespace pmud {

inline constexpr uid_t kNobody = 65534;

// A process that loads a library must be able to open files, with its user's rights.
enum class HelperJob { kParsing, kLoading };

// Names the process, and makes it that user's if it is root's. From then on it can only compute,
// use the descriptors that it is given, make files in memory, stat a path, and exit. Every other
// system call fails with EPERM.
Result<> GiveUpPrivileges(const char* name, HelperJob job, uid_t uid = kNobody,
                          gid_t gid = kNobody);

}  // namespace pmud
