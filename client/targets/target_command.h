// The COMMAND after "--". Its process exists from the start, so that probes can be armed for it,
// but runs nothing until it is released. It gets the client's environment, limits and signal
// settings as they were, and pmuclient never ends it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class TargetCommand {
 public:
  // Call it before the client changes anything that a child inherits.
  static Result<std::unique_ptr<TargetCommand>> Prepare(std::vector<std::string> words,
                                                        bool stdout_to_stderr);
  // If it was never released, it exits without having run.
  ~TargetCommand();

  const std::string& program() const { return program_; }
  pid_t pid() const { return pid_; }
  // Readable once it has exited.
  int pidfd() const { return pidfd_.get(); }

  Result<> Release();

  // As a shell reports it, or nothing if it is still running after the timeout.
  std::optional<int> ExitStatus(int timeout_ms);

 private:
  TargetCommand() = default;

  std::string program_;
  pid_t pid_ = 0;
  Fd pidfd_;
  Fd gate_;
  std::optional<int> status_;
};

}  // namespace pmud
