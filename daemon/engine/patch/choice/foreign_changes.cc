#include "daemon/engine/patch/choice/foreign_changes.h"

#include <unistd.h>

#include "common/os/memory_map.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// A uprobe for all processes appears in every private mapping of its file, even in one of ours. The
// mapping is read through /proc, which cannot fault if the file shrinks.
std::set<uint64_t> FindUprobesForEveryone(const PatchSet& set) {
  const int file = set.file->fd();
  const Result<MemoryMap<char>> own =
      MapDescriptor<char>(file, StatusOf(file).st_size, PROT_READ, MAP_PRIVATE);
  const Result<ProcessMemory> memory = ProcessMemory::Open(gettid(), ProcessMemory::Access::kRead);
  if (!own.ok() || !memory.ok()) return {};
  const auto start = reinterpret_cast<uint64_t>(own->get());
  return set.FindChangedBytes(*memory, start, &sym::Window::offset);
}

}  // namespace

std::set<uint64_t> FindForeignChanges(const PatchSet& set, const std::vector<pid_t>& pids) {
  std::set<uint64_t> changed = FindUprobesForEveryone(set);
  for (const pid_t pid : pids) {
    const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
    const Result<ProcessMemory> memory =
        ProcessMemory::Open(LiveThreadOf(pid), ProcessMemory::Access::kRead);
    if (!mappings.ok() || !memory.ok()) continue;
    for (const uint64_t bias : set.FindLoadBiases(*mappings))
      changed.merge(set.FindChangedBytes(*memory, bias));
  }
  return changed;
}

}  // namespace pmud
