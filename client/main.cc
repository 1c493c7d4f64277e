#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "client/cli/command_line.h"
#include "client/commands/commands.h"
#include "client/output/output.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

Result<int> Dispatch(const Options& options) {
  switch (options.command) {
    case Command::kProbe:
    case Command::kStat:
    case Command::kTop:
      return Probe(options);
    case Command::kRecord:
      return Record(options);
    case Command::kReplay:
      return Replay(options);
    case Command::kDiff:
      return Diff(options);
    case Command::kOpenCl:
      return OpenCl(options);
    case Command::kList:
      return List(options);
    case Command::kExplain:
      return Explain(options);
    case Command::kEvents:
      return Events(options);
    case Command::kDoctor:
      return Doctor(options);
    case Command::kSessions:
      return Sessions(options);
    case Command::kAttach:
    case Command::kStop:
      return Attach(options);
  }
  return kExitUsage;
}

// Otherwise a socket or a recording could get the number of a closed stderr, and our messages.
void FillClosedStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// A fault in an expression goes on with the expression and a caret.
void Report(const Error& error) {
  const std::string_view message = error.message;
  const size_t end =
      error.code == kWrongUsage ? std::min(message.find('\n'), message.size()) : message.size();
  Say(message.substr(0, end));
  for (const std::string_view line : Split(message.substr(end), '\n'))
    (void)WriteAll(STDERR_FILENO, Printable(line) + '\n');
}

int Run(std::vector<std::string> arguments) {
  FillClosedStandardDescriptors();
  const Result<std::optional<Options>> options = ParseCommandLine(std::move(arguments));
  if (!options.ok()) {
    Report(options.error());
    return kExitUsage;
  }
  if (!*options) return 0;
  const Result<int> status = Dispatch(**options);
  if (status.ok()) return *status;
  // The reader of our output has seen enough, as head does. End as other filters do.
  if (status.error().code == EPIPE) return 128 + SIGPIPE;
  Report(status.error());
  return status.error().code == kWrongUsage ? kExitUsage : kExitError;
}

}  // namespace
}  // namespace pmud

int main(int argc, char** argv) {
  try {
    return pmud::Run({argv + (argc > 0 ? 1 : 0), argv + argc});
  } catch (const std::exception& exception) {
    pmud::Say(exception.what());
    return pmud::kExitError;
  }
}
