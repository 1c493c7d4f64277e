// The daemon's listening socket and its name in the file system.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class SocketFile {
 public:
  // The one that systemd has passed, if any. A new one takes the place of a socket that a dead
  // daemon left, but of no other file.
  static Result<std::unique_ptr<SocketFile>> Open(const std::string& path);

  SocketFile(std::string path, Fd listener, bool is_own);
  ~SocketFile();

  int fd() const { return listener_.get(); }
  const std::string& path() const { return path_; }

  // Lets a group connect, or only root. For systemd's, its unit says who may.
  void OpenTo(std::optional<gid_t> group) const;

 private:
  std::string path_;
  Fd listener_;
  bool is_own_;
};

}  // namespace pmud
