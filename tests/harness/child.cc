#include "tests/harness/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud::test {
namespace {

// $PMUD_TEST_PATIENCE is in seconds. The default is generous, for guests under emulation.
int DeadlineMs() {
  const char* seconds = std::getenv("PMUD_TEST_PATIENCE");
  return 1000 * ParseNumber<int>(seconds == nullptr ? "" : seconds).value_or(180);
}

// The end to read, and the end to write.
std::pair<Fd, Fd> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Child::Child(const Words& command) : name_(command.front()) {
  auto [in_read, in_write] = MakePipe();
  auto [out_read, out_write] = MakePipe();
  auto [err_read, err_write] = MakePipe();
  const Result<pid_t> pid = Spawn(
      {"/usr/bin/env", Words{"env"} + command, {in_read.get(), out_write.get(), err_write.get()}});
  if (!pid.ok()) throw std::runtime_error(pid.error().message);
  pid_ = *pid;
  in_ = std::move(in_write);
  out_.pipe = std::move(out_read);
  err_.pipe = std::move(err_read);
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);  // it leads a group of its own
  waitpid(pid_, nullptr, 0);
}

void Child::Write(const std::string& text) {
  if (!WriteAll(in_.get(), text).ok())
    throw std::runtime_error(name_ + " is gone: " + Finish().err);
}

void Child::Signal(int number) const {
  if (pid_ != 0) kill(pid_, number);
}

void Child::ReadMore() {
  std::array<pollfd, 2> waits{{{out_.pipe.get(), POLLIN, 0}, {err_.pipe.get(), POLLIN, 0}}};
  if (poll(waits.data(), waits.size(), DeadlineMs()) == 0) {
    throw std::runtime_error(name_ + " hangs. Its stderr: " + err_.text);
  }
  for (const auto& [stream, events] :
       {std::pair(&out_, waits[0].revents), {&err_, waits[1].revents}}) {
    if (events == 0) continue;
    std::array<char, 65536> block{};
    const ssize_t count = read(stream->pipe.get(), block.data(), block.size());
    if (count > 0) {
      stream->text.append(block.data(), count);
    } else {
      stream->pipe = Fd();
    }
  }
}

std::string Child::Await(Stream& stream, const std::string& text) {
  for (;; ReadMore()) {
    if (const size_t at = stream.text.find(text, stream.awaited); at != std::string::npos) {
      const size_t from = std::exchange(stream.awaited, at + text.size());
      return stream.text.substr(from, stream.awaited - from);
    }
    if (!stream.pipe.valid()) {
      throw std::runtime_error(name_ + " ended without saying \"" + text +
                               "\". Its stderr: " + Finish().err);
    }
  }
}

Outcome Child::Finish() {
  in_ = Fd();
  while (out_.pipe.valid() || err_.pipe.valid()) ReadMore();
  int status = 0;
  if (pid_ == 0 || waitpid(std::exchange(pid_, 0), &status, 0) < 0) {
    throw std::runtime_error(name_ + " has been waited for already");
  }
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out_.text, err_.text};
}

Outcome Child::Interrupt() {
  Signal(SIGINT);
  return Finish();
}

Outcome RunCommand(const Words& command) { return Child(command).Finish(); }

bool Eventually(const std::function<bool()>& condition) {
  for (const uint64_t end_ns = NowNs() + DeadlineMs() * kNsPerMs; NowNs() < end_ns; usleep(5000)) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace pmud::test
