#include "daemon/standing/config_check.h"

#include <boost/asio/io_context.hpp>

#include "daemon/log/log.h"
#include "daemon/standing/probe_request.h"

namespace pmud {
namespace {

Task<> CheckProbes(const Config& config, const std::string& path, Services& services,
                   size_t& sound) {
  for (size_t i = 0; i < config.probes.size(); ++i) {
    const std::string place = fmt::format("{}:{}", path, config.spec_lines[i]);
    const Result<std::string> found = FindProbedFile(config.probes[i]);
    Result<Fd> file = found.ok() ? OpenRegularFile(*found) : found.error();
    if (!file.ok()) {
      Log(fmt::format("{}: warning: {}. The probe will wait for it.", place, file.error().message));
      ++sound;
      continue;
    }
    const Result<TracePlan> plan = co_await PlanStandingProbe(config.probes[i], *std::move(file),
                                                              *found, Purpose::kExplain, services);
    if (plan.ok()) {
      ++sound;
    } else {
      Log(fmt::format("{}: {}", place,
                      plan.error().message.substr(0, plan.error().message.find('\n'))));
    }
  }
}

}  // namespace

Result<> CheckConfig(const std::string& path) {
  PMUD_ASSIGN(const Config config, ReadConfig(path));
  boost::asio::io_context context(1);
  DaemonState daemon_state(context.get_executor(), {});
  Services services(daemon_state, Rights());
  size_t sound = 0;
  StartTask(daemon_state.executor, CheckProbes(config, path, services, sound));
  context.run();
  if (sound < config.probes.size())
    return Fail("{} has {} that cannot attach.", path,
                Counted(config.probes.size() - sound, "probe"));
  return WriteAll(
      STDOUT_FILENO,
      fmt::format("{} is sound: {}, and {}\n", Printable(path), Counted(sound, "standing probe"),
                  config.metrics ? fmt::format("metrics on port {} of {}", config.metrics->port,
                                               config.metrics->address)
                                 : "no metrics"));
}

}  // namespace pmud
