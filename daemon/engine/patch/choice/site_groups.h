// Finds the sites that must all have the same engine.
//
// An engine pairs a call's entry only with exits that it has itself. So a function's entry and
// exits are one group, and so are functions that share an instruction. A tail jump leads from one
// group to another. If those have different engines, the call is only seen up to the jump.
#pragma once

#include <span>
#include <vector>

#include "daemon/plan/instrumentation.h"

namespace pmud {

// Functions that jump to each other get uprobes together, so that their calls are seen to the end.
// If there are more than this, speed matters more.
inline constexpr size_t kMaxProbesMovedTogether = 16;

// The numbers are indexes into the sites and the groups.
struct SiteGroup {
  std::vector<uint32_t> sites;
  size_t probe_count = 0;
  // The groups that its direct jumps lead to, and those whose direct jumps lead to it.
  std::vector<uint32_t> neighbours;
};

struct SiteGroups {
  SiteGroups(std::span<const ProbeSite> sites, std::span<const JumpTarget> targets);

  // Returns all the groups that jumps connect with this one, itself included. It gives up and
  // returns none if they have more than `max_probes`.
  std::vector<uint32_t> ConnectedTo(uint32_t group, size_t max_probes) const;

  std::vector<SiteGroup> groups;
  std::vector<uint32_t> group_of_site;
};

}  // namespace pmud
