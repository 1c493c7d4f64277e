// Keeps one user from using up the machine. The config sets the limits, Quotas counts what each
// user holds over all of their connections, and each request takes its shares from a Quota.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "daemon/access/budget.h"

namespace pmud {

// The [quotas] table of the config. These apply to each user but root.
struct QuotaLimits {
  uint64_t connections = 64;
  uint64_t sessions = 16;
  uint64_t probes = 4096;
  uint64_t memory_bytes = uint64_t{1} << 30;
  uint64_t table_bytes = uint64_t{4} << 30;
  uint64_t counters = 4;

  bool operator==(const QuotaLimits&) const = default;
};

// One user's budgets. A default Quota has no limits.
struct Quota {
  Budget connections;
  Budget sessions;
  Budget probes;    // Each site counts once for each process that it is attached to.
  Budget memory;    // Bytes of ring buffers and backlogs.
  Budget tables;    // Bytes of BPF maps.
  Budget counters;  // Hardware counters.
};

class Quotas {
 public:
  // Root's only limit is on sessions, since detached ones outlive their connections.
  Quota Of(uid_t uid, const QuotaLimits& limits);

 private:
  struct UserUsage {
    static Budget::Usage Zero() { return std::make_shared<std::atomic<uint64_t>>(0); }
    // Whether no budget and no share refers to any of the counters.
    bool IsUnreferenced() const;

    Budget::Usage connections = Zero();
    Budget::Usage sessions = Zero();
    Budget::Usage probes = Zero();
    Budget::Usage memory = Zero();
    Budget::Usage tables = Zero();
    Budget::Usage counters = Zero();
  };

  std::map<uid_t, UserUsage> usage_by_user_;
};

}  // namespace pmud
