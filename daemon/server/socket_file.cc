#include "daemon/server/socket_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/unix_socket.h"

namespace pmud {

Result<std::unique_ptr<SocketFile>> SocketFile::Create(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // whatever is wrong, listening will say so
  fs::create_directories(fs::path(path).parent_path(), ignored);

  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::is_socket(status)) {
    const Result<Fd> other = ConnectTo(path);
    if (other.ok())
      return Fail("a daemon already listens at {}. Stop it, or choose another --socket.", path);
    if (other.error().code == ECONNREFUSED) fs::remove(path, ignored);
  } else if (fs::exists(status)) {
    return Fail("{} exists and is not a socket. Choose another --socket.", path);
  }

  Result<Fd> listener = ListenAt(path);
  if (!listener.ok()) {
    if (listener.error().code == 0) return listener.error();
    return Fail("{}. Run pmud as root, or choose another --socket.", listener.error().message);
  }
  fcntl(listener->get(), F_SETFL, O_NONBLOCK);
  return std::make_unique<SocketFile>(path, *std::move(listener));
}

SocketFile::~SocketFile() { unlink(path_.c_str()); }

}  // namespace pmud
