#include "daemon/standing/health_metrics.h"

#include <unistd.h>

#include <algorithm>

#include "common/clock.h"
#include "common/os/folders.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/symbols/symbolizer_client.h"
#include "trace/session_state.h"

namespace pmud {
namespace {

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

void WriteSessionMetrics(const SessionTable& sessions, Exposition& out) {
  const pb::SessionList list = sessions.List(Rights());
  for (int number = 0; pb::SessionInfo::State_IsValid(number); ++number) {
    const auto state = static_cast<pb::SessionInfo::State>(number);
    const uint64_t count = std::ranges::count(list.sessions(), state, &pb::SessionInfo::state);
    out.Add(kSessions, Label("state", StateName(state)), count);
  }
  out.Add(kBegun, "", sessions.begun());
}

// These have the names that Prometheus's own client libraries give them.
void WriteProcessMetrics(uint64_t start_wall_ns, Exposition& out) {
  out.Add(kStart, "", start_wall_ns / kNsPerSecond);
  const double cpu_seconds = static_cast<double>(NowNs(CLOCK_PROCESS_CPUTIME_ID)) / kNsPerSecond;
  out.Add(kCpu, "", fmt::format("{:.3f}", cpu_seconds));

  const Result<std::string> resident = ReadStatusField(getpid(), "VmRSS");  // Such as "9000 kB".
  if (resident.ok()) {
    const std::string kilobytes = resident->substr(0, resident->find(' '));
    out.Add(kMemory, "", 1024 * ParseNumber<uint64_t>(kilobytes).value_or(0));
  }

  const size_t descriptors = NamesInFolder("/proc/self/fd").size();
  // One of them is the descriptor through which the directory is read.
  if (descriptors > 0) out.Add(kDescriptors, "", descriptors - 1);
}

}  // namespace

void WriteHealthMetrics(const Health& health, const DaemonState& daemon_state,
                        uint64_t start_wall_ns, Exposition& out) {
  out.Add(kBuild, Label("version", PMUD_VERSION), 1);
  out.Add(kConfig, "", health.is_config_current ? "1" : "0");
  out.Add(kConnections, "", health.connections);
  out.Add(kRefusals, "", health.refusals);
  out.Add(kCrashes, "", SymbolizerClient::failures());
  WriteSessionMetrics(daemon_state.sessions, out);
  WriteProcessMetrics(start_wall_ns, out);
}

}  // namespace pmud
