// A process that loads a library and runs its IFUNC resolvers, to see what they choose on this
// machine. That is the library's own code, so the process is nobody, serves one library, and exits.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Answers one sym::Trial.
Result<> RunIfuncTrial(Fd socket, uid_t uid, gid_t gid);

}  // namespace pmud
