// Makes other processes wait in open() and exec() of one file, for as long as it exists.
//
// The kernel lets a writer past a lease after 45 s, and removing many probes can take longer. The
// probes that remain would then be placed in whoever maps the new content.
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

  Fd requests_;  // closing it grants them all
  std::jthread doorman_;
};

}  // namespace pmud
