#include "daemon/engine/patch/process/semaphores.h"

#include <algorithm>

#include "daemon/engine/patch/memory/patch_table.h"

namespace pmud {
namespace {

// A write to a shared mapping would change the file.
bool HoldsData(const Mapping& mapping) {
  return mapping.is_writable_or_shared && !mapping.is_shared;
}

bool IsStillMapped(const pmud_semaphore& semaphore, const std::vector<Mapping>& mappings) {
  return std::ranges::any_of(mappings, [&](const Mapping& mapping) {
    return mapping.Contains(semaphore.address) && mapping.inode == semaphore.inode &&
           HoldsData(mapping);
  });
}

std::vector<pmud_semaphore> ReadList(const ProcessMemory& memory, uint64_t agent_address) {
  const uint64_t count =
      memory.ReadAs<uint64_t>(agent_address + offsetof(pmud_agent, semaphore_count)).value_or(0);
  return memory.ReadArray<pmud_semaphore>(agent_address + offsetof(pmud_agent, semaphores),
                                          std::min<uint64_t>(count, PMUD_AGENT_MAX_SEMAPHORES));
}

// The writes here fail only if the process is gone.

void WriteEntry(const ProcessMemory& memory, uint64_t agent_address, size_t index,
                const pmud_semaphore& entry) {
  (void)memory.WriteAs(agent_address + offsetof(pmud_agent, semaphores) + index * sizeof entry,
                       entry);
}

void AddToSemaphore(const ProcessMemory& memory, uint64_t address, int amount) {
  const std::optional<uint16_t> count = memory.ReadAs<uint16_t>(address);
  if (count && *count + amount >= 0) (void)memory.WriteAs<uint16_t>(address, *count + amount);
}

std::vector<pmud_semaphore> FindInProcess(std::span<const MarkerSemaphore> wanted,
                                          const std::vector<Mapping>& mappings) {
  std::vector<pmud_semaphore> found;
  for (const Mapping& mapping : mappings) {
    if (!HoldsData(mapping) || mapping.inode == 0) continue;
    for (const MarkerSemaphore& semaphore : wanted) {
      const std::optional<uint64_t> address = AddressOfOffset(mapping, semaphore.offset);
      if (address && IsFileOf(semaphore.file->fd(), mapping))
        found.push_back({*address, mapping.inode});
    }
  }
  return found;
}

}  // namespace

// A semaphore is raised before it is listed, and unlisted before it is lowered. So a kill between
// the two may leave it raised, which is harmless, but never takes away another tracer's share of
// it.
void RaiseSemaphores(std::span<const MarkerSemaphore> wanted, const ProcessMemory& memory,
                     uint64_t agent_address, const std::vector<Mapping>& mappings) {
  std::vector<pmud_semaphore> list = ReadList(memory, agent_address);
  for (size_t index = 0; index < list.size(); ++index) {
    if (list[index].address == 0 || IsStillMapped(list[index], mappings)) continue;
    list[index] = {};
    WriteEntry(memory, agent_address, index, {});
  }
  for (const pmud_semaphore& semaphore : FindInProcess(wanted, mappings)) {
    if (std::ranges::count(list, semaphore.address, &pmud_semaphore::address) > 0) continue;
    const size_t index = std::ranges::find(list, 0, &pmud_semaphore::address) - list.begin();
    if (index == PMUD_AGENT_MAX_SEMAPHORES) return;
    list.resize(std::max(list.size(), index + 1));
    list[index] = semaphore;
    AddToSemaphore(memory, semaphore.address, 1);
    WriteEntry(memory, agent_address, index, semaphore);
    (void)memory.WriteAs<uint64_t>(agent_address + offsetof(pmud_agent, semaphore_count),
                                   list.size());
  }
}

void LowerSemaphores(const ProcessMemory& memory, uint64_t agent_address,
                     const std::vector<Mapping>& mappings) {
  const std::vector<pmud_semaphore> list = ReadList(memory, agent_address);
  for (size_t index = 0; index < list.size(); ++index) {
    if (list[index].address == 0) continue;
    WriteEntry(memory, agent_address, index, {});
    if (IsStillMapped(list[index], mappings)) AddToSemaphore(memory, list[index].address, -1);
  }
}

}  // namespace pmud
