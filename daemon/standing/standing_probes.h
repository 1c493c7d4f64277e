// Standing probes are the probes of the config. They stay attached for as long as the daemon runs,
// with no client, and what they count is served as Prometheus metrics.
//
// This class owns all of them and the HTTP endpoint. The server calls Apply at the start and at
// each reload.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/standing/health_metrics.h"
#include "daemon/standing/metrics_endpoint.h"
#include "daemon/standing/standing_probe.h"

namespace pmud {

class StandingProbes {
 public:
  // `health` is called at each scrape.
  StandingProbes(DaemonState& daemon_state, std::function<Health()> health);

  // Starts and stops probes to match the config. A probe whose config is unchanged goes on, and
  // keeps its counts. If this fails, it changes nothing.
  Result<> Apply(const Config& config);
  void Stop();

 private:
  Result<std::shared_ptr<StandingProbe>> FindOrMakeProbe(const ProbeConfig& config);
  Result<> MoveEndpoint(const std::optional<Endpoint>& address);
  Result<> OpenEndpoint(std::optional<Endpoint> address);
  Task<std::string> Scrape();
  Task<> RefreshCounts();

  DaemonState& daemon_state_;
  const std::function<Health()> health_;
  const uint64_t start_wall_ns_;
  // Standing probes take no stacks, so they have few questions and can share one symbolizer. It is
  // not from the pool, so that they can stop it as soon as it is idle.
  const std::shared_ptr<SymbolizerProcess> symbolizer_ =
      std::make_shared<SymbolizerProcess>(daemon_state_.executor);
  std::vector<std::shared_ptr<StandingProbe>> probes_;
  // Each of these expires once its probes are out.
  std::vector<std::weak_ptr<StandingProbe>> stopped_;
  std::optional<Endpoint> address_;
  std::unique_ptr<MetricsEndpoint> endpoint_;
};

}  // namespace pmud
