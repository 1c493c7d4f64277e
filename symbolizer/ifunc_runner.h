// The process that runs a library's IFUNC resolvers, to see which code they choose on this machine.
//
// A function such as memcpy has several variants, and only running its resolver tells which one a
// program will call. That runs the library's own code, which the symbolizer must never do. So this
// is a process of its own, which gives up its privileges, serves one library, and exits.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Becomes that user, and answers one question: it receives a library and the addresses of its
// resolvers, and replies with the address that each chose.
Result<> RunIfuncResolvers(Fd socket, uid_t uid, gid_t gid);

}  // namespace pmud
