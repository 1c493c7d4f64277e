// A terminal of its own for the COMMAND of `top`. If both used the real one, the command's output
// would garble the screen and then vanish with it, and each would get some of the keys.
//
// The command gets a pseudo-terminal, so that it still sees a terminal. That is not its controlling
// terminal, and so Ctrl-C and Ctrl-Z reach it as before. Its output is held while the screen is
// shown. After Release, the output goes to the real terminal, and typed lines go to the command.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class CommandTerminal {
 public:
  static Result<std::shared_ptr<CommandTerminal>> Open();
  // If a descendant of the command still has the terminal, this leaves a process behind to pass its
  // output on.
  ~CommandTerminal();

  // It is valid until the first call of Relay.
  int commands_end() const { return commands_end_.get(); }

  // Call Relay whenever one of these is readable. It returns whether there was any output.
  std::vector<int> wake_fds() const;
  bool Relay();

  // The latest output, as the command wrote it.
  std::string_view held_output() const { return held_; }
  void Type(std::string_view text);
  void CopySize();
  void Release();

 private:
  CommandTerminal() = default;
  bool RelayOutput();
  void RelayInput();
  bool takes_input() const;

  Fd our_end_;  // It is invalid once nobody has the other end.
  Fd commands_end_;
  std::string held_;
  uint64_t dropped_bytes_ = 0;
  bool is_released_ = false;
  bool has_input_ = false;
};

}  // namespace pmud
