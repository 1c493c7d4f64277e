#include "daemon/standing/standing_probes.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"
#include "trace/session_state.h"

namespace pmud {
namespace {

// Past this, a scrape gets the counts that have come.
constexpr uint64_t kRefreshPatienceNs = 3 * kNsPerSecond;

constexpr Metric kBuild{"pmud_build_info", "gauge", "Always 1."};
constexpr Metric kConfig{"pmud_config_current", "gauge", "0 if the last reload failed."};
constexpr Metric kConnections{"pmud_connections", "gauge", "Clients that are connected."};
constexpr Metric kRefusals{"pmud_refusals_total", "counter",
                           "Clients refused for who they are, or for a quota."};
constexpr Metric kSessions{"pmud_sessions", "gauge", "Sessions, by their state."};
constexpr Metric kBegun{"pmud_sessions_total", "counter", "Sessions that have begun."};
constexpr Metric kCrashes{"pmud_symbolizer_failures_total", "counter",
                          "How often a symbolizer died or hung."};
constexpr Metric kStart{"process_start_time_seconds", "gauge", "When the daemon started."};
constexpr Metric kCpu{"process_cpu_seconds_total", "counter", "The daemon's time on a CPU."};
constexpr Metric kMemory{"process_resident_memory_bytes", "gauge", "The daemon's resident memory."};
constexpr Metric kDescriptors{"process_open_fds", "gauge", "The daemon's descriptors."};

}  // namespace

StandingProbes::StandingProbes(DaemonState& daemon_state, std::function<Health()> health)
    : daemon_state_(daemon_state),
      health_(std::move(health)),
      start_wall_ns_(NowNs(CLOCK_REALTIME)) {}

Result<> StandingProbes::Listen(const std::optional<Endpoint>& endpoint) {
  if (endpoint == place_) return Ok{};
  const auto open = [this](const std::optional<Endpoint>& place) -> Result<> {
    std::unique_ptr<MetricsEndpoint> opened;
    if (place) {
      PMUD_ASSIGN(opened, MetricsEndpoint::Open(daemon_state_.executor, *place,
                                                [this] { return Scrape(); }));
    }
    endpoint_ = std::move(opened);
    place_ = place;
    return Ok{};
  };
  // The old one may be in the way of the new.
  if (endpoint && place_ && endpoint->port == place_->port) endpoint_.reset();
  Result<> opened = open(endpoint);
  if (!opened.ok() && !endpoint_ && !open(place_).ok()) place_.reset();
  return opened;
}

Result<> StandingProbes::Apply(const Config& config) {
  std::vector<std::shared_ptr<StandingProbe>> probes;
  for (const ProbeConfig& wanted : config.probes) {
    if (const auto same = std::ranges::find(probes_, wanted, &StandingProbe::config);
        same != probes_.end()) {
      probes.push_back(*same);
      continue;
    }
    PMUD_ASSIGN(Waiter waiter, Waiter::Create(daemon_state_.executor));
    auto services = std::make_shared<Services>(daemon_state_, Rights(), Quota(), symbolizer_);
    probes.push_back(
        std::make_shared<StandingProbe>(wanted, std::move(services), std::move(waiter)));
  }
  PMUD_TRY(Listen(config.metrics));
  for (const auto& probe : probes_) {
    if (std::ranges::count(probes, probe) == 0) probe->Stop();
  }
  for (const auto& probe : probes) {
    if (std::ranges::count(probes_, probe) == 0) probe->Start();
  }
  probes_ = std::move(probes);
  return Ok{};
}

void StandingProbes::Stop() {
  endpoint_.reset();
  for (const auto& probe : std::exchange(probes_, {})) probe->Stop();
}

Task<std::string> StandingProbes::Scrape() {
  for (const auto& probe : probes_) probe->Refresh();
  Result<Waiter> waiter = Waiter::Create(daemon_state_.executor);
  const uint64_t deadline_ns = NowNs() + kRefreshPatienceNs;
  while (waiter.ok() && NowNs() < deadline_ns &&
         std::ranges::any_of(probes_, &StandingProbe::IsRefreshing))
    co_await waiter->Wait(kNsPerMs);
  Exposition out;
  WriteHealth(out);
  for (const auto& probe : probes_) probe->Write(out);
  co_return out.Text();
}

void StandingProbes::WriteHealth(Exposition& out) const {
  const Health health = health_();
  out.Add(kBuild, Label("version", PMUD_VERSION), 1);
  out.Add(kConfig, "", health.is_config_current ? "1" : "0");
  out.Add(kConnections, "", health.connections);
  out.Add(kRefusals, "", health.refusals);
  const pb::SessionList list = daemon_state_.sessions.List(Rights());
  for (int state = 0; pb::SessionInfo::State_IsValid(state); ++state) {
    out.Add(kSessions, Label("state", StateName(static_cast<pb::SessionInfo::State>(state))),
            std::ranges::count(list.sessions(), state, &pb::SessionInfo::state));
  }
  out.Add(kBegun, "", daemon_state_.sessions.begun());
  out.Add(kCrashes, "", SymbolizerClient::failures());
  out.Add(kStart, "", start_wall_ns_ / kNsPerSecond);
  out.Add(
      kCpu, "",
      fmt::format("{:.3f}", static_cast<double>(NowNs(CLOCK_PROCESS_CPUTIME_ID)) / kNsPerSecond));
  if (const Result<std::string> resident = ReadStatusField(getpid(), "VmRSS"); resident.ok())
    out.Add(kMemory, "",
            1024 * ParseNumber<uint64_t>(resident->substr(0, resident->find(' '))).value_or(0));
  std::error_code error;
  const auto descriptors =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", error), {});
  if (!error) out.Add(kDescriptors, "", descriptors - 1);
}

}  // namespace pmud
