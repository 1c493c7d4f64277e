#include "daemon/standing/config_check.h"

#include <unistd.h>

#include "common/text.h"
#include "daemon/async/event_loop.h"
#include "daemon/log/log.h"
#include "daemon/standing/probe_request.h"

namespace pmud {
namespace {

// Logs what is wrong with the probe, and returns whether it passes. `source_line` is "PATH:LINE".
Task<bool> CheckProbe(const ProbeConfig& probe, const std::string& source_line,
                      Services& services) {
  // Its file is inside pods that need not exist yet.
  if (!probe.pods.empty()) co_return true;
  const Result<std::string> path = FindProbedFile(probe);
  Result<Fd> file = path.ok() ? OpenRegularFile(*path) : path.error();
  if (!file.ok()) {
    Log(fmt::format("{}: warning: {}. The probe will wait for it.", source_line,
                    file.error().message));
    co_return true;
  }
  const Result<TracePlan> plan =
      co_await PlanStandingProbe(probe, *std::move(file), *path, Purpose::kExplain, services);
  if (plan.ok()) co_return true;
  const std::string& message = plan.error().message;
  Log(fmt::format("{}: {}", source_line, message.substr(0, message.find('\n'))));
  co_return false;
}

Task<> CheckProbes(const Config& config, const std::string& path, Services& services,
                   size_t& passed) {
  for (size_t i = 0; i < config.probes.size(); ++i) {
    const std::string source_line = fmt::format("{}:{}", path, config.spec_lines[i]);
    const bool passes = co_await CheckProbe(config.probes[i], source_line, services);
    if (passes) ++passed;
  }
}

std::string DescribeMetrics(const std::optional<Endpoint>& endpoint) {
  if (!endpoint) return "no metrics";
  return fmt::format("metrics on port {} of {}", endpoint->port, endpoint->address);
}

}  // namespace

Result<> CheckConfig(const std::string& path) {
  PMUD_ASSIGN(const Config config, ReadConfig(path));
  EventLoop loop;
  DaemonState daemon_state(loop.executor(), {});
  Services services(daemon_state, Rights());
  size_t passed = 0;
  StartTask(daemon_state.executor, CheckProbes(config, path, services, passed));
  loop.Run();

  const size_t failed = config.probes.size() - passed;
  if (failed > 0) return Fail("{} has {} that cannot attach.", path, Counted(failed, "probe"));
  return WriteAll(STDOUT_FILENO,
                  fmt::format("{} is sound: {}, and {}\n", Printable(path),
                              Counted(passed, "standing probe"), DescribeMetrics(config.metrics)));
}

}  // namespace pmud
