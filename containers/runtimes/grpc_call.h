// Makes one gRPC call over a Unix socket. nghttp2 speaks HTTP/2, and gRPC adds only a prefix to the
// message and a status. gRPC's own library would be larger than the rest of pmud.
#pragma once

#include <string>

#include "common/result.h"

namespace pmud {

// Sends an empty request to a method such as "/runtime.v1.RuntimeService/ListContainers", and
// returns the message that answers it. If the server has no such method, the error's code is
// ENOSYS.
Result<std::string> CallGrpc(const std::string& socket_path, const std::string& method);

}  // namespace pmud
