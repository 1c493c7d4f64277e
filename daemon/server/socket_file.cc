#include "daemon/server/socket_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/os/unix_socket.h"
#include "daemon/log/log.h"
#include "daemon/server/systemd.h"

namespace pmud {
namespace {

// Makes the folder, and removes a socket that nobody listens at.
Result<> PrepareSocketPath(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // Whatever is wrong, the attempt to listen will report it.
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
  return Ok{};
}

// Works through a descriptor, since other users may be able to replace the name with a link.
// Sets errno if it fails.
bool SetSocketAccess(const Fd& file, gid_t group, mode_t mode) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  if (fchownat(file.get(), "", -1, group, AT_EMPTY_PATH) != 0) return false;
  return chmod(PathToDescriptor(file.get()).c_str(), mode) == 0;
}

}  // namespace

Result<std::unique_ptr<SocketFile>> SocketFile::Open(const std::string& path) {
  PMUD_ASSIGN(std::optional<ActivatedSocket> activated, TakeActivatedSocket());
  if (activated) {
    return std::make_unique<SocketFile>(activated->path, std::move(activated->listener),
                                        Owner::kSystemd);
  }
  PMUD_TRY(PrepareSocketPath(path));
  Result<Fd> listener = ListenAt(path);
  if (!listener.ok()) {
    const bool is_from_system_call = listener.error().code != 0;
    if (!is_from_system_call) return listener.error();
    return Fail("{}. Run pmud as root, or choose another --socket.", listener.error().message);
  }
  return std::make_unique<SocketFile>(path, *std::move(listener), Owner::kDaemon);
}

SocketFile::SocketFile(std::string path, Fd listener, Owner owner)
    : path_(std::move(path)), listener_(std::move(listener)), owner_(owner) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
}

SocketFile::~SocketFile() {
  if (owner_ == Owner::kDaemon) unlink(path_.c_str());
}

void SocketFile::OpenTo(std::optional<gid_t> group) const {
  if (owner_ == Owner::kSystemd) return;
  const Fd file(open(path_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  const mode_t mode = group ? 0660 : 0600;
  if (!SetSocketAccess(file, group.value_or(getegid()), mode))
    Log(FailErrno("cannot set who may connect to {}", path_).message);
}

}  // namespace pmud
