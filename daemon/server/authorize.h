// The one place that decides who may do what.
#pragma once

#include <sys/types.h>

#include "common/result.h"
#include "proto/control.pb.h"

namespace pmud {

// Who connected, as the kernel saw it. Nothing that a client says changes this.
struct Caller {
  pid_t pid = 0;  // 0 if it is outside the daemon's pid namespace
  uid_t uid = 0;
};

Result<Caller> IdentifyCaller(int socket);

Result<> Authorize(const Caller& caller, const pb::Request& request);

}  // namespace pmud
