#include "daemon/standing/standing_probes.h"

#include <algorithm>

#include "common/clock.h"
#include "daemon/standing/host_probe.h"
#include "daemon/standing/pod_probe.h"

namespace pmud {

StandingProbes::StandingProbes(DaemonState& daemon_state, std::function<Health()> health)
    : daemon_state_(daemon_state),
      health_(std::move(health)),
      start_wall_ns_(NowNs(CLOCK_REALTIME)) {}

Result<> StandingProbes::Apply(const Config& config) {
  // Everything that can fail comes before the first probe is started or stopped.
  std::vector<std::shared_ptr<StandingProbe>> wanted;
  for (const ProbeConfig& probe_config : config.probes) {
    PMUD_ASSIGN(std::shared_ptr<StandingProbe> probe, FindOrMakeProbe(probe_config));
    wanted.push_back(std::move(probe));
  }
  PMUD_TRY(MoveEndpoint(config.metrics));

  std::erase_if(stopped_, [](const auto& probe) { return probe.expired(); });
  for (const auto& probe : probes_) {
    if (std::ranges::count(wanted, probe) > 0) continue;
    probe->Stop();
    stopped_.push_back(probe);
  }
  for (const auto& probe : wanted) {
    if (std::ranges::count(probes_, probe) == 0) probe->Start(stopped_);
  }
  probes_ = std::move(wanted);
  return Ok{};
}

void StandingProbes::Stop() {
  endpoint_.reset();
  for (const auto& probe : probes_) probe->Stop();
  probes_.clear();
}

Result<std::shared_ptr<StandingProbe>> StandingProbes::FindOrMakeProbe(const ProbeConfig& config) {
  const auto running = std::ranges::find(probes_, config, &StandingProbe::config);
  if (running != probes_.end()) return *running;
  PMUD_ASSIGN(Waiter waiter, Waiter::Create(daemon_state_.executor));
  auto services = std::make_shared<Services>(daemon_state_, Rights(), Quota(), symbolizer_);
  if (config.pods.empty())
    return {std::make_shared<HostProbe>(config, std::move(services), std::move(waiter))};
  PMUD_ASSIGN(LabelSelector selector, LabelSelector::Parse(config.pods));
  return {std::make_shared<PodProbe>(config, std::move(selector), std::move(services),
                                     std::move(waiter))};
}

Result<> StandingProbes::MoveEndpoint(const std::optional<Endpoint>& address) {
  if (address == address_) return Ok{};
  // On the same port, the old socket may be in the way of the new one, so it is closed first.
  if (address && address_ && address->port == address_->port) endpoint_.reset();
  Result<> opened = OpenEndpoint(address);
  if (opened.ok() || endpoint_) return opened;

  const Result<> restored = OpenEndpoint(address_);
  if (!restored.ok()) address_.reset();
  return opened;
}

// Replaces the endpoint, unless this fails. Without an address, there is to be none.
Result<> StandingProbes::OpenEndpoint(std::optional<Endpoint> address) {
  std::unique_ptr<MetricsEndpoint> opened;
  if (address) {
    const auto scrape = [this] { return Scrape(); };
    PMUD_ASSIGN(opened, MetricsEndpoint::Open(daemon_state_.executor, *address, scrape));
  }
  endpoint_ = std::move(opened);
  address_ = std::move(address);
  return Ok{};
}

Task<std::string> StandingProbes::Scrape() {
  co_await RefreshCounts();
  Exposition out;
  WriteHealthMetrics(health_(), daemon_state_, start_wall_ns_, out);
  for (const auto& probe : probes_) probe->Write(out);
  co_return out.Text();
}

// Fetches every probe's counts from the kernel. After a timeout, it makes do with what has come.
Task<> StandingProbes::RefreshCounts() {
  constexpr uint64_t kTimeoutNs = 3 * kNsPerSecond;
  for (const auto& probe : probes_) probe->Refresh();
  Result<Waiter> waiter = Waiter::Create(daemon_state_.executor);
  if (!waiter.ok()) co_return;
  const uint64_t deadline_ns = NowNs() + kTimeoutNs;
  while (NowNs() < deadline_ns && std::ranges::any_of(probes_, &StandingProbe::IsRefreshing))
    co_await waiter->Wait(kNsPerMs);
}

}  // namespace pmud
