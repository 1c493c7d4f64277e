#include "client/terminal/command_terminal.h"

#include <fcntl.h>
#include <pty.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "client/output/output.h"
#include "client/terminal/screen.h"
#include "common/quantities.h"

namespace pmud {
namespace {

// Once twice as much is held, all but this much is dropped.
constexpr size_t kMinHeldBytes = size_t{16} << 20;
// More than a pseudo-terminal buffers, but little enough that a flood does not keep keys waiting.
constexpr size_t kMaxBytesAtOnce = size_t{256} << 10;

using Chunk = std::array<char, 4096>;

}  // namespace

Result<std::shared_ptr<CommandTerminal>> CommandTerminal::Open() {
  termios modes{};
  tcgetattr(STDOUT_FILENO, &modes);
  // The real terminal echoes what is typed, and translates line ends.
  modes.c_lflag &= ~ECHO;
  modes.c_oflag &= ~OPOST;
  int ours = -1;
  int commands = -1;
  const int result = openpty(&ours, &commands, /*name=*/nullptr, &modes, /*winp=*/nullptr);
  if (result != 0) return FailErrno("cannot make a terminal for the command");
  fcntl(ours, F_SETFL, O_NONBLOCK);
  for (const int fd : {ours, commands}) fcntl(fd, F_SETFD, FD_CLOEXEC);

  std::shared_ptr<CommandTerminal> self(new CommandTerminal);
  self->our_end_ = Fd(ours);
  self->commands_end_ = Fd(commands);
  self->has_input_ = isatty(STDIN_FILENO) == 1;
  self->CopySize();
  return self;
}

CommandTerminal::~CommandTerminal() {
  Release();
  if (!our_end_.valid()) return;
  const pid_t child = fork();
  if (child != 0) return;
  // The descendant may survive a Ctrl-C, and must then still be able to write.
  (void)std::signal(SIGINT, SIG_IGN);
  while (our_end_.valid()) {
    IsReadable(our_end_.get(), /*timeout_ms=*/-1);
    RelayOutput();
  }
  _exit(0);
}

bool CommandTerminal::takes_input() const {
  return is_released_ && has_input_ && our_end_.valid() && IsInForeground(STDIN_FILENO);
}

std::vector<int> CommandTerminal::wake_fds() const {
  std::vector<int> fds;
  if (our_end_.valid()) fds.push_back(our_end_.get());
  if (takes_input()) fds.push_back(STDIN_FILENO);
  return fds;
}

bool CommandTerminal::Relay() {
  if (takes_input() && IsReadable(STDIN_FILENO)) RelayInput();
  return RelayOutput();
}

void CommandTerminal::RelayInput() {
  Chunk chunk;
  const ssize_t size = read(STDIN_FILENO, chunk.data(), chunk.size());
  if (size > 0) {
    Type({chunk.data(), static_cast<size_t>(size)});
    return;
  }
  termios modes{};
  tcgetattr(our_end_.get(), &modes);
  Type(std::string(1, static_cast<char>(modes.c_cc[VEOF])));
  // Ctrl-D and a hangup both read as nothing, but only the first leaves a terminal.
  has_input_ = isatty(STDIN_FILENO) == 1;
}

bool CommandTerminal::RelayOutput() {
  commands_end_ = Fd();
  size_t total = 0;
  Chunk chunk;
  while (our_end_.valid() && total < kMaxBytesAtOnce) {
    const ssize_t size = read(our_end_.get(), chunk.data(), chunk.size());
    if (size < 0 && errno == EAGAIN) break;
    if (size <= 0) {
      our_end_ = Fd();
      break;
    }
    held_.append(chunk.data(), size);
    total += size;
  }

  if (is_released_) {
    (void)WriteAll(STDOUT_FILENO, held_);  // Without a terminal, there is nobody to tell.
    held_.clear();
  } else if (held_.size() > 2 * kMinHeldBytes) {
    dropped_bytes_ += held_.size() - kMinHeldBytes;
    held_.erase(0, held_.size() - kMinHeldBytes);
  }
  return total > 0;
}

void CommandTerminal::Type(std::string_view text) {
  // As on any terminal, what is typed is lost once the command has left too much unread.
  [[maybe_unused]] const ssize_t written = write(our_end_.get(), text.data(), text.size());
}

void CommandTerminal::CopySize() {
  winsize size{};
  const int result = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  if (result == 0) ioctl(our_end_.get(), TIOCSWINSZ, &size);
}

void CommandTerminal::Release() {
  is_released_ = true;
  RelayOutput();
  if (dropped_bytes_ == 0) return;
  Say(
      fmt::format("the first {} of the command's output were dropped. To keep all, redirect them "
                  "inside the command.",
                  FormatSize(std::exchange(dropped_bytes_, 0))));
}

}  // namespace pmud
