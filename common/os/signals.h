// Receives signals through a descriptor, so that a program that waits in poll needs no handler:
//
//   PMUD_ASSIGN(const Signals signals, Signals::Catch({SIGINT, SIGTERM}));
//   // When poll says that signals.fd() is readable:
//   if (const std::optional<Signal> signal = signals.Take()) Stop();
#pragma once

#include <initializer_list>
#include <optional>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

struct Signal {
  int number = 0;
  // Whether it came from kill(). One from a terminal has reached the whole foreground job.
  bool is_from_process = false;
};

// What to do about SIGHUP if the program was started with it ignored, as by nohup. The user has
// then asked that a hangup not end the program, so only one that does not end on SIGHUP should
// catch it.
enum class UnderNohup { kIgnoreSighup, kCatchSighup };

class Signals {
 public:
  // Blocks these signals for the rest of the program. It blocks SIGPIPE and SIGXFSZ too, so that a
  // write to a closed pipe, or past the limit on a file's size, simply fails.
  static Result<Signals> Catch(std::initializer_list<int> numbers,
                               UnderNohup under_nohup = UnderNohup::kIgnoreSighup);

  int fd() const { return fd_.get(); }
  // Returns the next pending signal, if there is one. It never blocks.
  std::optional<Signal> Take() const;

 private:
  explicit Signals(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace pmud
