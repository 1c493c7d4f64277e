#include "daemon/server/socket_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <filesystem>

#include "common/os/unix_socket.h"
#include "daemon/log/log.h"

namespace pmud {
namespace {

Result<std::unique_ptr<SocketFile>> TakeSystemds(int count) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0 ||
      getsockname(SD_LISTEN_FDS_START, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return Fail(
        "systemd must pass one listening Unix socket. Give pmud.socket one ListenStream=PATH.");
  }
  return std::make_unique<SocketFile>(address.sun_path, Fd(SD_LISTEN_FDS_START), false);
}

}  // namespace

Result<std::unique_ptr<SocketFile>> SocketFile::Open(const std::string& path) {
  if (const int count = sd_listen_fds(1); count > 0) return TakeSystemds(count);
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
  return std::make_unique<SocketFile>(path, *std::move(listener), true);
}

SocketFile::SocketFile(std::string path, Fd listener, bool is_own)
    : path_(std::move(path)), listener_(std::move(listener)), is_own_(is_own) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
}

SocketFile::~SocketFile() {
  if (is_own_) unlink(path_.c_str());
}

// Through a descriptor, since others may be able to replace the name.
void SocketFile::OpenTo(std::optional<gid_t> group) const {
  if (!is_own_) return;
  const Fd file(open(path_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISSOCK(status.st_mode) ||
      fchownat(file.get(), "", -1, group.value_or(getegid()), AT_EMPTY_PATH) != 0 ||
      chmod(PathToDescriptor(file.get()).c_str(), group ? 0660 : 0600) != 0) {
    Log(FailErrno("cannot set who may connect to {}", path_).message);
  }
}

}  // namespace pmud
