// The daemon's listening socket and its name in the file system.
#pragma once

#include <memory>
#include <string>

#include "common/fd.h"
#include "common/result.h"

namespace pmud {

class SocketFile {
 public:
  // Takes the place of a socket that a dead daemon left, but of no other file.
  static Result<std::unique_ptr<SocketFile>> Create(const std::string& path);
  SocketFile(std::string path, Fd listener)
      : path_(std::move(path)), listener_(std::move(listener)) {}
  ~SocketFile();

  int fd() const { return listener_.get(); }

 private:
  std::string path_;
  Fd listener_;
};

}  // namespace pmud
