// The daemon's listening socket, with its name in the file system. It either comes from systemd, or
// the daemon makes it and removes it again at the end.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class SocketFile {
 public:
  // Takes systemd's socket if there is one, and otherwise listens at `path`. It replaces a socket
  // that a dead daemon has left there, but no other file.
  static Result<std::unique_ptr<SocketFile>> Open(const std::string& path);

  enum class Owner { kDaemon, kSystemd };
  SocketFile(std::string path, Fd listener, Owner owner);
  ~SocketFile();

  int fd() const { return listener_.get(); }
  const std::string& path() const { return path_; }

  // Lets this group connect, or without a group only the daemon's user. It leaves systemd's socket
  // alone, since the unit file says who may connect to that.
  void OpenTo(std::optional<gid_t> group) const;

 private:
  std::string path_;
  Fd listener_;
  Owner owner_;
};

}  // namespace pmud
