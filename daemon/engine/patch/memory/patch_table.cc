#include "daemon/engine/patch/memory/patch_table.h"

#include <algorithm>
#include <cstddef>

#include "abi/arch.h"
#include "common/limits.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// A window may need a hop, and may displace some jumps that lead into it.
constexpr size_t kMaxUndos = 4 * kMaxSites;
// Each pmud takes away the agents that it finds, so only a target that forges them has many.
constexpr size_t kMaxTables = 16;

// Whether this is what the kernel shows for anonymous shared memory.
bool IsSharedAnonymous(const Mapping& mapping) {
  return mapping.path == "/dev/zero" && mapping.is_writable_or_shared;
}

bool IsValid(const pmud_undo& undo) {
  return undo.bytes <= PMUD_JUMP_BYTES &&
         undo.address % PMUD_PAGE_BYTES + undo.bytes <= PMUD_PAGE_BYTES;
}

}  // namespace

uint64_t AddressOfRegionEntry(uint64_t agent_address, size_t index) {
  return agent_address + offsetof(pmud_agent, regions) + index * sizeof(pmud_region);
}

std::vector<pmud_region> ReadRegions(const ProcessMemory& memory, uint64_t agent_address) {
  const uint64_t count =
      memory.ReadAs<uint64_t>(agent_address + offsetof(pmud_agent, region_count)).value_or(0);
  return memory.ReadArray<pmud_region>(AddressOfRegionEntry(agent_address, 0),
                                       std::min<uint64_t>(count, PMUD_AGENT_MAX_REGIONS));
}

std::vector<PatchTable> ReadPatchTables(const ProcessMemory& memory,
                                        const std::vector<Mapping>& mappings) {
  std::vector<PatchTable> tables;
  size_t undos_left = kMaxUndos;
  for (size_t i = 1; i < mappings.size() && tables.size() < kMaxTables; ++i) {
    const Mapping& code = mappings[i - 1];
    const Mapping& shared = mappings[i];
    const uint64_t address = shared.start - sizeof(pmud_agent);
    if (!IsSharedAnonymous(shared) || !code.is_code || code.end != shared.start) continue;
    if (memory.ReadAs<uint64_t>(address + offsetof(pmud_agent, magic)) != PMUD_AGENT_MAGIC)
      continue;

    PatchTable& table = tables.emplace_back();
    table.agent = {address, shared.end - address};
    table.regions = ReadRegions(memory, address);
    for (const pmud_region& region : table.regions) {
      const size_t count = std::min<size_t>(region.undo_count, undos_left);
      undos_left -= count;
      std::ranges::copy_if(memory.ReadArray<pmud_undo>(region.undo_address, count),
                           std::back_inserter(table.undos), IsValid);
    }
  }
  return tables;
}

std::vector<PatchTable> ReadPatchTables(pid_t pid, const std::vector<Mapping>& mappings) {
  if (std::ranges::none_of(mappings, IsSharedAnonymous)) return {};
  const Result<ProcessMemory> memory =
      ProcessMemory::Open(LiveThreadOf(pid), ProcessMemory::Access::kRead);
  if (!memory.ok()) return {};
  return ReadPatchTables(*memory, mappings);
}

std::vector<Mapping> CodeMappingsOf(int file, const std::vector<Mapping>& mappings) {
  const uint64_t inode = StatusOf(file).st_ino;
  std::vector<Mapping> found;
  for (const Mapping& mapping : mappings) {
    if (mapping.is_code && mapping.inode == inode && IsFileOf(file, mapping))
      found.push_back(mapping);
  }
  return found;
}

std::optional<uint64_t> AddressOfOffset(const Mapping& mapping, uint64_t offset) {
  const uint64_t distance = offset - mapping.file_offset;
  if (distance >= mapping.end - mapping.start) return std::nullopt;
  return mapping.start + distance;
}

}  // namespace pmud
