// Opens either end of a Unix stream socket that has a path in the file system.
#pragma once

#include <string>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// `flags` are those of socket(2), such as SOCK_NONBLOCK.
Result<Fd> ConnectTo(const std::string& path, int flags = 0);

// The new socket file has mode 0600.
Result<Fd> ListenAt(const std::string& path);

}  // namespace pmud
