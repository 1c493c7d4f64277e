// Makes other processes wait in open() and exec() of one file, for as long as this object exists.
// It asks fanotify for the right to decide on each open, and then does not answer.
//
// This is the last resort when a lease runs out. The kernel lets a writer past a lease after 45 s,
// and removing many probes can take longer. The probes that remain would then be placed in any
// process that maps the new content.
#pragma once

#include <memory>
#include <thread>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class OpenGate {
 public:
  // Fails on a kernel without CONFIG_FANOTIFY_ACCESS_PERMISSIONS.
  static Result<std::unique_ptr<OpenGate>> Close(int file);

 private:
  explicit OpenGate(Fd requests) : requests_(std::move(requests)) {}

  Fd requests_;  // The fanotify descriptor. Closing it lets every waiting process in.
  std::jthread answering_thread_;
};

}  // namespace pmud
