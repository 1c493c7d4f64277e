// The daemon's TOML file. docs/service.md describes its keys.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "daemon/access/quotas.h"

namespace pmud {

inline constexpr const char* kDefaultConfigPath = "/etc/pmud/pmud.toml";

struct Endpoint {
  std::string address = "127.0.0.1";
  uint16_t port = 9464;

  bool operator==(const Endpoint&) const = default;
};

struct ProbeConfig {
  std::string name;
  // The two halves of its SPEC.
  std::string file;
  std::string where;
  bool returns = false;
  std::vector<std::string> events;
  std::vector<std::string> captures;
  std::string filter;
  std::vector<std::string> by;
  std::string sum;
  std::string cgroup;
  uint64_t max_rate = 0;
  uint64_t max_series = 100;

  bool operator==(const ProbeConfig&) const = default;
};

struct Config {
  std::string allow_group;
  QuotaLimits quotas;
  std::optional<Endpoint> metrics;
  std::vector<ProbeConfig> probes;
  std::vector<uint32_t> spec_lines;  // one for each probe
};

// An error begins with "PATH:LINE: ".
Result<Config> ParseConfig(std::string_view bytes, const std::string& path);
Result<Config> ReadConfig(const std::string& path);

// By name or by number.
Result<gid_t> FindGroup(const std::string& name);

}  // namespace pmud
