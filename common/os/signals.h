// Signals as messages on a descriptor, for programs that wait in poll.
#pragma once

#include <initializer_list>
#include <optional>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

struct Signal {
  int number = 0;
  // From kill(), rather than from a terminal, which signals the whole foreground job.
  bool is_from_process = false;
};

class Signals {
 public:
  // Blocks the signals for good, and SIGPIPE and SIGXFSZ too, so that a write to a closed pipe or
  // past the limit on a file's size just fails.
  static Result<Signals> Catch(std::initializer_list<int> numbers);

  int fd() const { return fd_.get(); }
  std::optional<Signal> Take() const;

 private:
  explicit Signals(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace pmud
