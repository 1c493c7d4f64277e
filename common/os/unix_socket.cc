#include "common/os/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace pmud {
namespace {

struct Endpoint {
  Fd socket;
  sockaddr_un address{.sun_family = AF_UNIX};

  const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&address); }
};

Result<Endpoint> MakeEndpoint(const std::string& path, int flags) {
  Endpoint endpoint;
  constexpr size_t kMaxPath = sizeof endpoint.address.sun_path - 1;
  if (path.empty() || path.size() > kMaxPath) {
    return Fail("a socket's path must have 1 to {} bytes, and \"{}\" has {}. Choose another.",
                kMaxPath, path, path.size());
  }
  path.copy(endpoint.address.sun_path, kMaxPath);
  endpoint.socket = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!endpoint.socket.valid()) return FailErrno("cannot make a socket");
  return endpoint;
}

}  // namespace

Result<Fd> ConnectTo(const std::string& path, int flags) {
  PMUD_ASSIGN(Endpoint endpoint, MakeEndpoint(path, flags));
  if (connect(endpoint.socket.get(), endpoint.generic(), sizeof endpoint.address) != 0) {
    return FailErrno("cannot connect to {}", path);
  }
  return std::move(endpoint.socket);
}

Result<Fd> ListenAt(const std::string& path) {
  PMUD_ASSIGN(Endpoint endpoint, MakeEndpoint(path, /*flags=*/0));
  const int fd = endpoint.socket.get();
  const auto failure = [&path] { return FailErrno("cannot listen at {}", path); };
  // The file takes its mode from the socket, so there is no moment at which others can open it.
  if (fchmod(fd, S_IRUSR | S_IWUSR) != 0) return failure();
  if (bind(fd, endpoint.generic(), sizeof endpoint.address) != 0) return failure();
  if (listen(fd, SOMAXCONN) != 0) return failure();
  return std::move(endpoint.socket);
}

}  // namespace pmud
