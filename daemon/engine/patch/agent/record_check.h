// Checks a record that has been copied out of a ring, so that nothing later has to distrust it.
#pragma once

#include <span>

#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/rule_tables.h"

namespace pmud {

// `record` is aligned, and has as many bytes as its header says, which are at least a header's.
bool IsValidRecord(std::span<const char> record, const AgentLayout& layout,
                   const SessionRules& rules);

// Returns how many valid hits `records` begins with. Each has layout.settings.hit_bytes. Nearly all
// records are hits, and this is several times as quick as to check each by itself.
size_t CountValidHits(std::span<const char> records, const AgentLayout& layout);

}  // namespace pmud
