// Finds and opens the Unix socket of a container runtime.
#pragma once

#include <string>
#include <vector>

#include "common/os/fd.h"

namespace pmud {

// The answer for thousands of containers takes a few megabytes.
inline constexpr size_t kMaxRuntimeAnswerBytes = size_t{64} << 20;

// Returns the path in an environment variable, whose value may be unix:///run/name.sock. If it
// names no Unix socket, this returns those of `usual_paths` that exist.
std::vector<std::string> RuntimeSockets(const char* variable,
                                        const std::vector<std::string>& usual_paths);

// One conversation. It fails once it has taken too long, or received too much.
class RuntimeSocket {
 public:
  static Result<RuntimeSocket> Connect(const std::string& path);

  Result<> Send(std::string_view bytes);
  // Returns what has come, which is empty once the runtime has closed the connection.
  Result<std::string> Receive();

 private:
  explicit RuntimeSocket(Fd socket);

  Fd socket_;
  uint64_t deadline_ns_;
  size_t received_bytes_ = 0;
};

}  // namespace pmud
