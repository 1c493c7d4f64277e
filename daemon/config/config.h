// Reads and checks the daemon's TOML file, which sets who may connect, their quotas, the standing
// probes and where their metrics are served. docs/service.md describes each key.
//
//   allow_group = "pmud"
//
//   [metrics]
//   listen = "127.0.0.1:9464"
//
//   [[probe]]
//   spec = "libc:getaddrinfo"
//   returns = true
//
// Everything that can be checked without opening a probed file is checked here, so that a reload
// can refuse a bad file and keep the old config.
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

// Where the metrics are served.
struct Endpoint {
  std::string address = "127.0.0.1";
  uint16_t port = 9464;

  bool operator==(const Endpoint&) const = default;
};

// One [[probe]] table. The fields are named for its keys.
struct ProbeConfig {
  std::string name;
  // The two halves of `spec`, which is FILE:WHERE.
  std::string file;
  std::string where;
  bool returns = false;
  std::vector<std::string> events;
  std::vector<std::string> captures;
  std::string filter;
  std::vector<std::string> by;
  std::string sum;
  std::string cgroup;
  // A selector of pods by their labels.
  std::string pods;
  // engine = "patch"
  bool uses_patches = false;
  uint64_t max_rate = 0;
  uint64_t max_series = 100;

  bool operator==(const ProbeConfig&) const = default;
};

struct Config {
  std::string allow_group;
  QuotaLimits quotas;
  std::optional<Endpoint> metrics;
  std::vector<ProbeConfig> probes;
  // The line of each probe's `spec`, for messages. It is not in ProbeConfig, so that a probe that
  // has only moved within the file still compares equal.
  std::vector<uint32_t> spec_lines;
};

// An error's message begins with "PATH:LINE: ".
Result<Config> ParseConfig(std::string_view bytes, const std::string& path);
Result<Config> ReadConfig(const std::string& path);
Result<std::string> ReadConfigBytes(const std::string& path);

// Looks a group up by its name or its number.
Result<gid_t> FindGroup(const std::string& name);

}  // namespace pmud
