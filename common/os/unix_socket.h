// Opens either end of a Unix stream socket that has a path in the file system.
#pragma once

#include <string>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

Result<Fd> ConnectTo(const std::string& path);

// The new socket file has mode 0600.
Result<Fd> ListenAt(const std::string& path);

}  // namespace pmud
