// Makes a helper process harmless before it reads anything of a target's.
#pragma once

#include <sys/types.h>

#include "common/result.h"

namespace pmud {

inline constexpr uid_t kNobody = 65534;

// A process that loads a library must be able to open files, with its user's rights.
enum class Job { kParsing, kLoading };

// Becomes that user if it is root, and can from then on only compute, use the descriptors that it
// is given, and exit. Every other system call fails with EPERM.
Result<> GiveUpPrivileges(const char* name, Job job, uid_t uid = kNobody, gid_t gid = kNobody);

}  // namespace pmud
