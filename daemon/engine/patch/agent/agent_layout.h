// The agent's settings for one session, and the sizes of its memory. abi/agent.h has the picture.
#pragma once

#include <string_view>

#include "abi/agent.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

struct AgentLayout {
  AgentLayout(const HitSettings& hits, size_t probes, size_t followed_functions,
              uint64_t ns_per_tick);

  pmud_agent_settings settings{};
  size_t probe_count = 0;
  // How many entries of pmud_agent.followed are in use. It is a power of two.
  size_t followed_places = 0;
  // These two are whole pages.
  size_t control_bytes = 0;
  size_t thread_bytes = 0;

  bool has_counts() const { return settings.counts_offset != 0; }
  bool has_tables() const { return settings.tables_offset != 0; }
};

// The agent's machine code. Its entry point is its first byte.
std::string_view AgentImage();

}  // namespace pmud
