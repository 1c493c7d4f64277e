#include <unistd.h>

#include <CLI/CLI.hpp>

#include "common/limits.h"
#include "common/os/portable.h"
#include "daemon/bpf/kernel_features.h"
#include "daemon/config/config.h"
#include "daemon/log/log.h"
#include "daemon/server/server.h"
#include "daemon/standing/config_check.h"
#include "symbolizer/ifunc_runner.h"
#include "symbolizer/privileges.h"
#include "symbolizer/service.h"

namespace {

constexpr const char* kExamples = R"(Examples:
  sudo pmud                            serve the default socket
  sudo pmud --socket /tmp/pmud.sock    and then: pmuclient --socket /tmp/pmud.sock ...
  sudo pmud --allow-group pmud --config /etc/pmud/pmud.toml
  pmud --check-config new.toml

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
  pmud::ServerOptions options{.socket = pmud::kDefaultSocketPath};
  app.add_option("--socket", options.socket, "Where to listen, unless systemd passes a socket")
      ->type_name("PATH")
      ->capture_default_str();
  app.add_option("--config", options.config,
                 "Standing probes, metrics and quotas, in TOML. SIGHUP reloads it")
      ->type_name("FILE");
  app.add_flag("--watch-config", options.watches_config,
               "Also reload the config whenever its content changes");
  app.add_option("--allow-group", options.allow_group,
                 "Let this group's members trace their own processes")
      ->type_name("NAME");
  std::string checked;
  const CLI::Option* check =
      app.add_option("--check-config", checked,
                     "Check this config, or that of --config, or /etc/pmud/pmud.toml, and exit")
          ->expected(0, 1)
          ->type_name("[FILE]");
  const CLI::Option* no_multi =
      app.add_flag("--no-uprobe-multi")
          ->description("Attach through perf events, as on kernels without uprobe_multi");
  const CLI::Option* fallback_bpf =
      app.add_flag("--fallback-bpf")
          ->description("Use the BPF programs for kernels that are older than Linux 6.1");
  const CLI::Option* no_kernel_unwind =
      app.add_flag("--no-kernel-unwind")->description("Copy every stack and walk it in the daemon");
  // How pmuclient and pmud start it. Each has its socket as descriptor 0.
  app.add_flag("--private", options.is_private)->group("");
  const CLI::Option* is_symbolizer = app.add_flag("--symbolizer")->group("");
  const CLI::Option* is_ifunc_trial = app.add_flag("--ifuncs")->group("");
  std::pair<uid_t, gid_t> user(pmud::kNobody, pmud::kNobody);
  app.add_option("--as", user)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    pmud::Log(fmt::format("{}. See pmud --help.", error.what()));
    return 2;
  }

  if (options.watches_config && options.config.empty()) {
    pmud::Log("--watch-config has no config to watch. Add --config FILE.");
    return 2;
  }
  if (*is_symbolizer) return ExitStatus(pmud::RunSymbolizer(pmud::Fd(STDIN_FILENO)));
  if (*is_ifunc_trial)
    return ExitStatus(pmud::RunIfuncResolvers(pmud::Fd(STDIN_FILENO), user.first, user.second));
  // iconv reads this once, and the environment must not change while there are threads.
  const pmud::PortableData config_encodings("GCONV_PATH", "gconv");
  if (*check) {
    if (checked.empty())
      checked = options.config.empty() ? pmud::kDefaultConfigPath : options.config;
    return ExitStatus(pmud::CheckConfig(checked));
  }
  if (*fallback_bpf) pmud::ForceFallbackBpf();
  options.daemon = {.use_uprobe_multi = !*no_multi, .unwind_in_kernel = !*no_kernel_unwind};
  return ExitStatus(pmud::Serve(options));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Run(argc, argv);
  } catch (const std::exception& exception) {
    return ExitStatus(pmud::Error{exception.what()});
  }
}
