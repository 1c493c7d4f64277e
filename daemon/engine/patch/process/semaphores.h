// Raises the semaphores of patched USDT markers, without which a program would skip those markers.
//
// The kernel does that for a uprobe. Here each raised one is listed in the agent's memory, so that
// any pmud can lower it again, in that process or in a child that it has forked.
#pragma once

#include <span>
#include <vector>

#include "common/os/process.h"
#include "daemon/engine/patch/agent/agent_memory.h"
#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

// Raises those that are not raised yet, and forgets those whose file has been unloaded.
void RaiseSemaphores(std::span<const MarkerSemaphore> wanted, const ProcessMemory& memory,
                     uint64_t agent_address, const std::vector<Mapping>& mappings);
void LowerSemaphores(const ProcessMemory& memory, uint64_t agent_address,
                     const std::vector<Mapping>& mappings);

}  // namespace pmud
