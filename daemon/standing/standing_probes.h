// This host's part in a fleet: the config's standing probes, and the endpoint that shows them.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/standing/metrics_endpoint.h"
#include "daemon/standing/standing_probe.h"

namespace pmud {

// What only the server knows.
struct Health {
  uint64_t connections = 0;
  uint64_t refusals = 0;
  bool is_config_current = true;
};

class StandingProbes {
 public:
  StandingProbes(DaemonState& daemon_state, std::function<Health()> health);

  // Changes nothing if it fails. A probe that is as it was goes on, with its counts.
  Result<> Apply(const Config& config);
  void Stop();

 private:
  Result<> Listen(const std::optional<Endpoint>& endpoint);
  Task<std::string> Scrape();
  void WriteHealth(Exposition& out) const;

  DaemonState& daemon_state_;
  const std::function<Health()> health_;
  const uint64_t start_wall_ns_;
  // Standing probes take no stacks and so ask little. They share one, and end it when they like.
  const std::shared_ptr<SymbolizerProcess> symbolizer_ =
      std::make_shared<SymbolizerProcess>(daemon_state_.executor);
  std::vector<std::shared_ptr<StandingProbe>> probes_;
  std::optional<Endpoint> place_;
  std::unique_ptr<MetricsEndpoint> endpoint_;
};

}  // namespace pmud
