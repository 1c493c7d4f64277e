#include "daemon/config/config.h"

#include <arpa/inet.h>
#include <grp.h>
#include <sys/stat.h>

#include <algorithm>

#include "abi/values.h"
#include "common/limits.h"
#include "common/os/fd.h"
#include "common/os/portable.h"
#include "common/os/system_lookup.h"
#include "common/quantities.h"
#include "common/text.h"
#include "containers/label_selector.h"
#include "daemon/config/plain_text.h"
#include "daemon/config/table_reader.h"
#include "daemon/threads/counter_event.h"
#include "expr/capture_syntax.h"

namespace pmud {
namespace {

constexpr size_t kMaxConfigBytes = size_t{1} << 20;
constexpr size_t kMaxStandingProbes = 256;
constexpr uint64_t kMaxSeries = 10'000;
// toml++ recurses for each part of a dotted key, so a line with many dots could overflow the stack.
constexpr int kMaxDotsPerLine = 256;

// Takes "9464", ":9464", "127.0.0.1:9464", "[::1]:9464", or an address without a port.
Result<Endpoint> ParseEndpoint(std::string_view text) {
  std::optional<std::string_view> port_text;
  const size_t colon = text.rfind(':');
  if (ParseNumber<uint64_t>(text)) {
    port_text = text;
    text = "";
  } else if (colon != std::string_view::npos && !text.ends_with(']')) {
    port_text = text.substr(colon + 1);
    text = text.substr(0, colon);
  }

  Endpoint endpoint;
  if (port_text) {
    const std::optional<uint16_t> port = ParseNumber<uint16_t>(*port_text);
    if (!port) return Fail("the port must be a number up to 65535.");
    endpoint.port = *port;
  }
  if (text.empty() || text == "localhost") return endpoint;
  const bool is_v6 = text.starts_with('[') && text.ends_with(']');
  endpoint.address = is_v6 ? text.substr(1, text.size() - 2) : text;
  in6_addr parsed{};
  if (inet_pton(is_v6 ? AF_INET6 : AF_INET, endpoint.address.c_str(), &parsed) != 1)
    return Fail("\"{}\" is no IP address. Write 127.0.0.1:9464, 0.0.0.0:9464 or [::]:9464.",
                Printable(text));
  return endpoint;
}

void ReadMetrics(TableReader& table, Config& config) {
  std::string listen;
  table.Read("listen", listen);
  const Result<Endpoint> endpoint = ParseEndpoint(listen);
  table.Check("listen", endpoint);
  if (endpoint.ok()) config.metrics = *endpoint;
}

void ReadQuotas(TableReader& table, QuotaLimits& quotas) {
  table.Read("connections", quotas.connections, 0, 448, ParseCount);
  table.Read("sessions", quotas.sessions, 0, 1024, ParseCount);
  table.Read("probes", quotas.probes, 0, kMaxSites, ParseCount);
  table.Read("memory", quotas.memory_bytes, 0, uint64_t{1} << 40, ParseSize);
  table.Read("tables", quotas.table_bytes, 0, uint64_t{1} << 40, ParseSize);
  table.Read("counters", quotas.counters, 0, 1024, ParseCount);
}

void ReadSpec(TableReader& table, ProbeConfig& probe) {
  std::string spec;
  table.Read("spec", spec);
  const size_t separator = SeparatorOf(spec);
  if (separator == 0 || separator == std::string::npos || spec.ends_with(':'))
    return table.Refuse("spec",
                        R"(a probe needs a spec of FILE:WHERE, as in spec = "libc:getaddrinfo".)");
  probe.file = spec.substr(0, separator);
  probe.where = spec.substr(separator + 1);
  if (probe.file.find('/') != std::string::npos && !probe.file.starts_with('/'))
    table.Refuse("spec", "the spec's path must begin with /.");
}

// Whether the name is valid for a Prometheus label, and is not one that pmud or Prometheus sets.
bool IsFreeLabelName(const std::string& name) {
  const std::set<std::string_view> reserved{"probe", "function", "event", "le", "job", "instance"};
  return !reserved.contains(name) && !name.starts_with("__") && LeadingName(name) == name;
}

// Each name in `by` becomes a label. `values` has the names of all that the probe captures.
void CheckLabels(TableReader& table, const ProbeConfig& probe,
                 const std::set<std::string>& values) {
  if (probe.by.size() > PMUD_MAX_KEY_VALUES)
    table.Refuse("by", fmt::format("by has at most {} keys.", PMUD_MAX_KEY_VALUES));
  for (const std::string& key : probe.by) {
    if (key != "comm" && !values.contains(key)) {
      table.Refuse("by", fmt::format("by has no \"{}\". It takes comm, a name from captures, or, "
                                     "with returns, retval.",
                                     Printable(key)));
    } else if (!IsFreeLabelName(key) || std::ranges::count(probe.by, key) > 1) {
      table.Refuse("by", fmt::format("\"{}\" cannot be a label, or is one already. Capture it "
                                     "under another name.",
                                     Printable(key)));
    }
  }
}

void CheckSum(TableReader& table, const ProbeConfig& probe, const std::set<std::string>& values) {
  if (probe.sum.empty() || values.contains(probe.sum)) return;
  table.Refuse("sum", fmt::format("sum has no \"{}\". It takes a name from captures, or, with "
                                  "returns, retval.",
                                  Printable(probe.sum)));
}

void CheckEvents(TableReader& table, const ProbeConfig& probe) {
  if (!probe.events.empty() && !probe.returns)
    table.Refuse("events",
                 "events are counted from a call's entry to its return. Add returns = true.");
  if (probe.events.size() > kMaxCounters)
    return table.Refuse("events", fmt::format("a probe has at most {} events.", kMaxCounters));
  for (const std::string& event : probe.events) table.Check("events", ParseCounterEvent(event));
}

void CheckValues(TableReader& table, const ProbeConfig& probe) {
  std::set<std::string> values;
  if (probe.returns) values.emplace(kRetvalName);
  if (probe.captures.size() >= kMaxFields)
    return table.Refuse("captures",
                        fmt::format("a probe has at most {} captures.", kMaxFields - 1));
  for (const std::string& source : probe.captures) {
    const Result<Capture> capture = ParseCapture(source);
    table.Check("captures", capture);
    if (capture.ok()) values.insert(capture->name);
  }
  if (!probe.filter.empty()) table.Check("filter", ParseFilter(probe.filter));
  CheckLabels(table, probe, values);
  CheckSum(table, probe, values);
}

void ReadEngine(TableReader& table, ProbeConfig& probe) {
  std::string engine = "uprobe";
  table.Read("engine", engine);
  probe.uses_patches = engine == "patch";
  if (!probe.uses_patches && engine != "uprobe")
    table.Refuse("engine", R"(engine must be "uprobe" or "patch".)");
  if (probe.uses_patches && probe.max_rate > 0)
    table.Refuse("max_rate",
                 R"(a patch does not obey max_rate. Leave out that, or engine = "patch".)");
}

void CheckPods(TableReader& table, const ProbeConfig& probe) {
  if (!table.Has("pods")) return;
  table.Check("pods", LabelSelector::Parse(probe.pods));
  if (!probe.cgroup.empty())
    table.Refuse("pods", "pods and cgroup both say what to trace. Keep one.");
  if (probe.uses_patches)
    table.Refuse("pods", R"(pods are traced with uprobes. Leave out engine = "patch".)");
  for (const std::string& key : probe.by) {
    if (key == "namespace" || key == "pod" || key == "container")
      table.Refuse("by", fmt::format("with pods, \"{}\" is a label already.", key));
  }
}

void ReadProbe(TableReader& table, Config& config) {
  ProbeConfig probe;
  table.Read("name", probe.name);
  ReadSpec(table, probe);
  table.Read("returns", probe.returns);
  table.Read("events", probe.events);
  table.Read("captures", probe.captures);
  table.Read("filter", probe.filter);
  table.Read("by", probe.by);
  table.Read("sum", probe.sum);
  table.Read("cgroup", probe.cgroup);
  table.Read("pods", probe.pods);
  table.Read("max_rate", probe.max_rate, 0, UINT32_MAX, ParseCount);
  table.Read("max_series", probe.max_series, 1, kMaxSeries, ParseCount);
  ReadEngine(table, probe);

  if (probe.name.empty()) probe.name = probe.file + ':' + probe.where;
  if (std::ranges::count(config.probes, probe.name, &ProbeConfig::name) > 0)
    table.Refuse("name", fmt::format("two probes are named \"{}\". Give this one another name.",
                                     Printable(probe.name)));
  CheckEvents(table, probe);
  if (!probe.cgroup.empty() && !probe.cgroup.starts_with('/'))
    table.Refuse("cgroup",
                 "cgroup must be a whole path, as in /sys/fs/cgroup/system.slice/redis.service.");
  CheckPods(table, probe);
  CheckValues(table, probe);
  config.probes.push_back(std::move(probe));
  config.spec_lines.push_back(table.LineOf("spec"));
}

Result<> CheckDots(std::string_view text, const std::string& path) {
  uint32_t line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') {
      ++line;
      dots = 0;
    } else if (c == '.') {
      ++dots;
    }
    if (dots > kMaxDotsPerLine)
      return Fail("{}:{}: a line may have at most {} dots.", path, line, kMaxDotsPerLine);
  }
  return Ok{};
}

Result<toml::table> ParseToml(std::string_view text, const std::string& path) {
  PMUD_TRY(CheckDots(text, path));
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const bool has_curly_quotes = text.find("\u201c") != std::string_view::npos ||
                                  text.find("\u2018") != std::string_view::npos;
    return Fail("{}:{}: this is not TOML, at column {}. {}.{}", path, error.source().begin.line,
                error.source().begin.column, Printable(error.description()),
                has_curly_quotes ? " Use straight quotes." : "");
  }
}

}  // namespace

Result<Config> ParseConfig(std::string_view bytes, const std::string& path) {
  PMUD_ASSIGN(const toml::table root, ParseToml(ToPlainText(bytes), path));
  Config config;
  TableReader table(root, path);
  table.Read("allow_group", config.allow_group);
  if (!config.allow_group.empty()) table.Check("allow_group", FindGroup(config.allow_group));
  table.ReadChild("quotas", [&](TableReader& quotas) { ReadQuotas(quotas, config.quotas); });
  table.ReadChild("metrics", [&](TableReader& metrics) { ReadMetrics(metrics, config); });
  table.ReadChildren("probe", kMaxStandingProbes,
                     [&](TableReader& probe) { ReadProbe(probe, config); });
  PMUD_TRY(table.Finish());
  return config;
}

Result<std::string> ReadConfigBytes(const std::string& path) {
  PMUD_ASSIGN(const Fd file, OpenRegularFile(path));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || static_cast<size_t>(status.st_size) > kMaxConfigBytes)
    return Fail("{} is over the limit of {} for a config.", path, FormatSize(kMaxConfigBytes));
  return ReadAll(file.get()).Context(path);
}

Result<Config> ReadConfig(const std::string& path) {
  PMUD_ASSIGN(const std::string bytes, ReadConfigBytes(path));
  return ParseConfig(bytes, path);
}

Result<gid_t> FindGroup(const std::string& name) {
  if (const std::optional<gid_t> number = ParseNumber<gid_t>(name)) return *number;
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (IsPortable()) {
    return Fail(
        "there is no group \"{0}\" in /etc/group, and the portable pmud looks nowhere else. Give "
        "the group's number, or make it with: groupadd --system {0}",
        Printable(name));
  }
  return Fail("there is no group \"{0}\". Make it with: groupadd --system {0}", Printable(name));
}

}  // namespace pmud
