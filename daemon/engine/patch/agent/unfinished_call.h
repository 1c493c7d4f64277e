// A call that no hook will end, such as one that was unwound. The daemon then does what the agent
// would have done at its end.
#pragma once

#include <string>

#include "daemon/engine/patch/agent/agent_layout.h"

namespace pmud {

struct UnfinishedCall {
  pmud_agent_hit entry{};
  pmud_ended how = PMUD_ENDED_PENDING;
  uint64_t end_tsc = 0;
  // The bytes of its pmud_agent_details, if hits have those.
  std::string details;
};

// Completes the call's details, and returns whether it passes the filter on its end. Its probe must
// exist.
bool FinishDetails(UnfinishedCall& call, pid_t pid, const AgentLayout& layout);

std::string ToRecord(const UnfinishedCall& call, const AgentLayout& layout);
// Returns a record that frees the values of a call that is not reported, or nothing if it has none.
std::string RecordOfUnusedValues(const UnfinishedCall& call, const AgentLayout& layout);

}  // namespace pmud
