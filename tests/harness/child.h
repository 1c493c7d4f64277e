// A process that a test starts and talks to. Every wait is for something that the process does; the
// deadlines only turn a hang into a failure.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "common/os/fd.h"

namespace pmud::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Outcome {
  int status = -1;  // as a shell reports it
  std::string out;
  std::string err;
};

class Child {
 public:
  explicit Child(const Words& command);
  Child(const Child&) = delete;
  // Kills it, if it is still running.
  ~Child();

  pid_t pid() const { return pid_; }
  std::string pid_text() const { return std::to_string(pid_); }

  void Write(const std::string& text);
  void Signal(int number) const;

  // Each returns the output from where the last such wait ended, up to the end of `text`.
  std::string AwaitOut(const std::string& text) { return Await(out_, text); }
  std::string AwaitErr(const std::string& text) { return Await(err_, text); }

  // Closes its stdin, and waits for its exit and for the end of its output.
  Outcome Finish();
  // The same after a SIGINT, as from Ctrl-C.
  Outcome Interrupt();

 private:
  struct Stream {
    Fd pipe;
    std::string text;
    size_t awaited = 0;
  };

  std::string Await(Stream& stream, const std::string& text);
  void ReadMore();

  std::string name_;
  pid_t pid_ = 0;
  Fd in_;
  Stream out_;
  Stream err_;
};

Outcome RunCommand(const Words& command);

// For what happens in the background and sends no signal, such as the removal of a probe.
bool Eventually(const std::function<bool()>& condition);

}  // namespace pmud::test
