// What the patcher's thread has to tell the session's, without either waiting for the other.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "common/os/fd.h"

namespace pmud {

// Code that a call has reached by a tail jump, and whose exits have no hooks.
struct JumpDestination {
  Fd file;
  std::string path;
  uint64_t offset = 0;
};

class PatcherNews {
 public:
  PatcherNews();

  // It signals that there is something to take.
  int wake_fd() const { return wake_.get(); }

  void AddNotice(std::string notice);
  void AddJump(JumpDestination destination);
  std::vector<std::string> TakeNotices();
  std::vector<JumpDestination> TakeJumps();

 private:
  Fd wake_;
  std::mutex mutex_;
  std::vector<std::string> notices_;
  std::vector<JumpDestination> jumps_;
};

}  // namespace pmud
