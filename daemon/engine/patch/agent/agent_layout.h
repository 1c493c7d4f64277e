// The agent's settings and tables for one session, and the sizes of its memory. abi/agent.h has the
// picture.
#pragma once

#include <string_view>
#include <vector>

#include "abi/agent.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

// Shared memory comes in units of the largest page that any kernel has.
inline constexpr size_t kAgentMemoryUnit = alignof(pmud_agent);

struct AgentLayout {
  AgentLayout(const Instrumentation& plan, uint64_t ns_per_tick);

  pmud_agent_settings settings{};
  size_t probe_count = 0;
  // The daemon adds the pid to a group's key.
  bool by_cgroup = false;
  bool by_pid = false;
  bool by_tid = false;
  // These are for the tables of the same names in pmud_agent. They are empty if it needs none.
  std::vector<pmud_agent_probe> probes;
  std::vector<pmud_op> ops;
  std::vector<uint32_t> patterns;
  // How many entries of pmud_agent.followed are in use. It is a power of two.
  size_t followed_places = 0;
  // These two are whole units.
  size_t control_bytes = 0;
  size_t thread_bytes = 0;

  bool has_counts() const { return settings.counts_offset != 0; }
  bool has_tables() const { return settings.tables_offset != 0; }
  // Where the details begin in the record of a hit.
  size_t details_offset() const { return settings.hit_bytes - settings.details_bytes; }

 private:
  void SizeStructs();
  void PlaceControlParts();
  void PlaceThreadParts(const HitSettings& hits);
};

// The agent's machine code. Its entry point is its first byte.
std::string_view AgentImage();

}  // namespace pmud
