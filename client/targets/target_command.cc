#include "client/targets/target_command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/near_matches.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"

namespace pmud {
namespace {

// A shell adds this to the number of the signal that killed a command.
constexpr int kSignalStatusBase = 128;

Result<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (access(name.c_str(), X_OK) == 0) return name;
    return Fail("cannot run {}: {}. Check its path and mode.", name, ErrnoText(errno));
  }
  const std::optional<std::string> path = FindOnPath(name);
  if (path) return *path;
  if (access(name.c_str(), X_OK) == 0)
    return Fail("{} is not on PATH. Did you mean ./{}?", name, name);
  NearMatches near(name);
  for (const std::string& command : CommandsOnPath()) near.Consider(command);
  return Fail("there is no command \"{}\" on PATH. {}", name, near.Suggestion("Give its path."));
}

// Runs in the child. A byte on the socket releases it, and the end of the stream makes it exit. A
// successful exec closes the socket, and a failed one sends the reason through it.
[[noreturn]] void RunWhenReleased(const std::string& program, const std::vector<std::string>& words,
                                  int socket) {
  const std::vector<char*> argv = PointersTo(words);
  char go = 0;
  const ssize_t received = TEMP_FAILURE_RETRY(read(socket, &go, 1));
  if (received == 1) {
    execvp(program.c_str(), argv.data());
    (void)WriteAll(socket, ErrnoText(errno));
  }
  _exit(1);
}

}  // namespace

Result<std::unique_ptr<TargetCommand>> TargetCommand::Prepare(std::vector<std::string> words,
                                                              bool stdout_to_stderr, int terminal) {
  std::unique_ptr<TargetCommand> command(new TargetCommand);
  PMUD_ASSIGN(command->program_, FindProgram(words.front()));
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  auto& [parent_end, child_end] = ends;
  command->pid_ = fork();
  if (command->pid_ < 0) return FailErrno("cannot start {}", command->program_);
  if (command->pid_ == 0) {
    parent_end = Fd();
    if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
    for (int fd = 0; terminal >= 0 && fd <= STDERR_FILENO; ++fd) {
      if (isatty(fd) == 1) dup2(terminal, fd);
    }
    RunWhenReleased(command->program_, words, child_end.get());
  }
  // If SIGCHLD came to us ignored, the child's status would vanish with it.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  command->release_socket_ = std::move(parent_end);
  PMUD_ASSIGN(command->pidfd_, OpenPidfd(command->pid_));
  return command;
}

TargetCommand::~TargetCommand() {
  if (!release_socket_.valid()) return;
  release_socket_ = Fd();
  if (!status_) waitpid(pid_, nullptr, 0);
}

Result<> TargetCommand::Release() {
  const Fd socket = std::move(release_socket_);
  PMUD_TRY(WriteAll(socket.get(), "!").Context("cannot start " + program_));
  PMUD_ASSIGN(const std::string failure, ReadAll(socket.get()));
  if (failure.empty()) return Ok{};
  WaitForExit(/*timeout_ms=*/-1);
  return Fail("cannot run {}: {}. Check the file and its interpreter.", program_, failure);
}

std::optional<int> TargetCommand::WaitForExit(int timeout_ms) {
  if (status_) return status_;
  const bool has_exited = IsReadable(pidfd(), timeout_ms);
  if (!has_exited) return std::nullopt;
  int status = 0;
  const pid_t reaped = waitpid(pid_, &status, 0);
  if (reaped != pid_) return std::nullopt;
  status_ = WIFSIGNALED(status) ? kSignalStatusBase + WTERMSIG(status) : WEXITSTATUS(status);
  return status_;
}

}  // namespace pmud
