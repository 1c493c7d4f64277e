// Finds what any pmud has put into a process, from the tables that it left there.
//
// The tables are complete before the first patch goes on. So they are all that is needed to take
// the patches off, whether in a forked child or after the daemon that made them has been killed.
#pragma once

#include <vector>

#include "abi/agent.h"
#include "common/os/process.h"
#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

struct PatchTable {
  // The struct pmud_agent, and the shared memory after it.
  pmud_region agent{};
  std::vector<pmud_region> regions;
  std::vector<pmud_undo> undos;
};

uint64_t AddressOfRegionEntry(uint64_t agent_address, size_t index);
std::vector<pmud_region> ReadRegions(const ProcessMemory& memory, uint64_t agent_address);

std::vector<PatchTable> ReadPatchTables(const ProcessMemory& memory,
                                        const std::vector<Mapping>& mappings);
// This opens the process's memory only if its mappings suggest that there are any.
std::vector<PatchTable> ReadPatchTables(pid_t pid, const std::vector<Mapping>& mappings);

// The mappings in which a process can run the code of this file.
std::vector<Mapping> CodeMappingsOf(int file, const std::vector<Mapping>& mappings);
std::optional<uint64_t> AddressOfOffset(const Mapping& mapping, uint64_t offset);

}  // namespace pmud
