// pmuclient parses its command line (client/cli), runs one command (client/commands), and turns the
// outcome into a message and an exit status.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "client/cli/kubectl_line.h"
#include "client/commands/commands.h"
#include "client/output/output.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// This is what a shell reports for a program that SIGPIPE killed.
constexpr int kExitBrokenPipe = 128 + SIGPIPE;

// If stderr were left closed, a socket or a recording could get its number, and our messages.
void FillClosedStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    const bool is_closed = fcntl(fd, F_GETFD) < 0;
    if (is_closed) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// An error is one line, except that a mistake in an expression goes on with the expression and a
// caret beneath it.
void Report(const Error& error) {
  const std::string_view message = error.message;
  size_t first_line_size = message.size();
  if (error.code == kWrongUsage) first_line_size = std::min(message.find('\n'), message.size());
  Say(message.substr(0, first_line_size));
  for (const std::string_view line : Split(message.substr(first_line_size), '\n'))
    (void)WriteAll(STDERR_FILENO, Printable(line) + '\n');
}

int Main(std::string_view program, std::vector<std::string> words) {
  FillClosedStandardDescriptors();
  const Result<std::optional<Command>> parsed = ParseAnyCommandLine(program, std::move(words));
  if (!parsed.ok()) {
    Report(parsed.error());
    return kExitUsage;
  }
  // There is no command after --help or --version.
  if (!parsed->has_value()) return 0;

  const Result<int> status =
      std::visit([](const auto& command) { return RunCommand(command); }, **parsed);
  if (status.ok()) return *status;
  // The reader of our output has seen enough, as head does. We end quietly, as other filters do.
  if (status.error().code == EPIPE) return kExitBrokenPipe;
  Report(status.error());
  return status.error().code == kWrongUsage ? kExitUsage : kExitError;
}

}  // namespace
}  // namespace pmud

int main(int argc, char** argv) {
  try {
    // A program can be started without even a name.
    char** first_word = argc > 0 ? argv + 1 : argv;
    return pmud::Main(argc > 0 ? argv[0] : "", {first_word, argv + argc});
  } catch (const std::exception& exception) {
    pmud::Say(exception.what());
    return pmud::kExitError;
  }
}
