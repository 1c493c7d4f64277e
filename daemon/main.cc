#include <unistd.h>

#include <CLI/CLI.hpp>

#include "common/limits.h"
#include "daemon/server/server.h"
#include "daemon/session/log.h"
#include "daemon/symbolizer/ifunc_trial.h"
#include "daemon/symbolizer/service.h"

namespace {

constexpr const char* kExamples = R"(Examples:
  sudo pmud                            serve the default socket
  sudo pmud --socket /tmp/pmud.sock    and then: pmuclient --socket /tmp/pmud.sock ...

SIGTERM ends every trace in good order. pmuclient doctor says what works on this machine.)";

int ExitStatus(const pmud::Result<>& outcome) {
  if (outcome.ok()) return 0;
  pmud::Log(outcome.error().message);
  return 1;
}

int Run(int argc, char** argv) {
  CLI::App app("The tracing daemon behind pmuclient. It runs in the foreground and logs to stderr.",
               "pmud");
  app.footer(kExamples);
  app.set_version_flag("--version", "pmud " PMUD_VERSION);
  std::string socket = pmud::kDefaultSocketPath;
  app.add_option("--socket", socket, "Where to listen")->type_name("PATH")->capture_default_str();
  const CLI::Option* no_multi =
      app.add_flag("--no-uprobe-multi")
          ->description("Attach through perf events, as on kernels without uprobe_multi");
  const CLI::Option* no_kernel_unwind =
      app.add_flag("--no-kernel-unwind")->description("Copy every stack and walk it in the daemon");
  // How pmuclient and pmud start it. Each has its socket as descriptor 0.
  const CLI::Option* is_private = app.add_flag("--private")->group("");
  const CLI::Option* is_symbolizer = app.add_flag("--symbolizer")->group("");
  const CLI::Option* is_ifunc_trial = app.add_flag("--ifuncs")->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    pmud::Log(fmt::format("{}. See pmud --help.", error.what()));
    return 2;
  }

  if (*is_symbolizer) return ExitStatus(pmud::RunSymbolizer(pmud::Fd(STDIN_FILENO)));
  if (*is_ifunc_trial) return ExitStatus(pmud::RunIfuncTrial(pmud::Fd(STDIN_FILENO)));
  const pmud::DaemonOptions options{.use_uprobe_multi = !*no_multi,
                                    .unwind_in_kernel = !*no_kernel_unwind};
  return ExitStatus(*is_private ? pmud::ServeParent(options) : pmud::ServeSocket(socket, options));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Run(argc, argv);
  } catch (const std::exception& exception) {
    return ExitStatus(pmud::Error{exception.what()});
  }
}
