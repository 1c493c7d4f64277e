#include "client/targets/target_command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/near_matches.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"

namespace pmud {
namespace {

constexpr int kSignalStatusBase = 128;

Result<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (access(name.c_str(), X_OK) == 0) return name;
    return Fail("cannot run {}: {}. Check its path and mode.", name, ErrnoText(errno));
  }
  if (std::optional<std::string> path = FindOnPath(name)) return *std::move(path);
  if (access(name.c_str(), X_OK) == 0)
    return Fail("{} is not on PATH. Did you mean ./{}?", name, name);
  NearMatches near(name);
  for (const std::string& command : CommandsOnPath()) near.Consider(command);
  return Fail("there is no command \"{}\" on PATH. {}", name, near.Suggestion("Give its path."));
}

// The gate closes at a successful exec. A failed one sends the reason through it.
[[noreturn]] void RunWhenReleased(const std::string& program, std::vector<std::string>& words,
                                  int gate) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
    execvp(program.c_str(), argv.data());
    (void)WriteAll(gate, ErrnoText(errno));
  }
  _exit(1);
}

}  // namespace

Result<std::unique_ptr<TargetCommand>> TargetCommand::Prepare(std::vector<std::string> words,
                                                              bool stdout_to_stderr) {
  std::unique_ptr<TargetCommand> command(new TargetCommand);
  PMUD_ASSIGN(command->program_, FindProgram(words.front()));
  PMUD_ASSIGN(auto gate, MakeSocketPair());
  command->pid_ = fork();
  if (command->pid_ < 0) return FailErrno("cannot start {}", command->program_);
  if (command->pid_ == 0) {
    gate.first = Fd();
    if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
    RunWhenReleased(command->program_, words, gate.second.get());
  }
  // If SIGCHLD came to us ignored, the child's status would vanish with it.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  command->gate_ = std::move(gate.first);
  PMUD_ASSIGN(command->pidfd_, OpenPidfd(command->pid_));
  return command;
}

TargetCommand::~TargetCommand() {
  if (!gate_.valid()) return;
  gate_ = Fd();
  if (!status_) waitpid(pid_, nullptr, 0);
}

Result<> TargetCommand::Release() {
  const Fd gate = std::move(gate_);
  PMUD_TRY(WriteAll(gate.get(), "!").Context("cannot start " + program_));
  PMUD_ASSIGN(const std::string failure, ReadAll(gate.get()));
  if (failure.empty()) return Ok{};
  ExitStatus(-1);
  return Fail("cannot run {}: {}. Check the file and its interpreter.", program_, failure);
}

std::optional<int> TargetCommand::ExitStatus(int timeout_ms) {
  int status = 0;
  if (!status_ && IsReadable(pidfd(), timeout_ms) && waitpid(pid_, &status, 0) == pid_) {
    status_ = WIFSIGNALED(status) ? kSignalStatusBase + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

}  // namespace pmud
