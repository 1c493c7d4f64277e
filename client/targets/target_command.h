// The COMMAND after "--".
//
// Its very first calls must be traced, so the probes must be attached before it runs. But the
// daemon needs a process to attach them to. So the process is forked at once, and waits before its
// exec until it is released. It gets the client's environment, limits and signal settings as they
// were at the fork, and pmuclient never ends it.
//
//   PMUD_ASSIGN(auto command, TargetCommand::Prepare({"ls", "-l"}, /*stdout_to_stderr=*/false));
//   ... attach probes to command->pidfd() ...
//   PMUD_TRY(command->Release());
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
  // Call it before the client changes anything that a child inherits. If there is a `terminal`,
  // the command gets it in place of each standard descriptor that is a terminal.
  static Result<std::unique_ptr<TargetCommand>> Prepare(std::vector<std::string> words,
                                                        bool stdout_to_stderr, int terminal = -1);
  // If the command was never released, its process exits without having run.
  ~TargetCommand();

  const std::string& program() const { return program_; }
  pid_t pid() const { return pid_; }
  // It becomes readable once the command has exited.
  int pidfd() const { return pidfd_.get(); }

  // Lets the process exec the program, and fails if that does.
  Result<> Release();

  // Returns the exit status as a shell reports it, or nothing if the command is still running after
  // the timeout. A timeout of -1 means no limit.
  std::optional<int> WaitForExit(int timeout_ms);
  bool IsRunning() { return !WaitForExit(/*timeout_ms=*/0).has_value(); }

 private:
  TargetCommand() = default;

  std::string program_;
  pid_t pid_ = 0;
  Fd pidfd_;
  // Our end of the socket on which the child waits. It is invalid once the child is released.
  Fd release_socket_;
  std::optional<int> status_;
};

}  // namespace pmud
