#include "daemon/engine/patch/process/removal.h"

#include <sys/syscall.h>

#include <algorithm>
#include <map>

#include "daemon/engine/patch/memory/patch_table.h"
#include "daemon/engine/patch/process/patch_set.h"
#include "daemon/engine/patch/process/semaphores.h"
#include "daemon/engine/patch/ptrace/resume_points.h"
#include "daemon/engine/patch/ptrace/transfer_keeper.h"

namespace pmud {
namespace {

// A hop is about to become padding, or a part of another instruction, again.
void MoveThreadsPastHops(const std::vector<pmud_undo>& undos, std::vector<ResumePoint>& points,
                         const ProcessMemory& memory) {
  std::map<uint64_t, std::string_view> hops;
  for (const pmud_undo& undo : undos) {
    if (undo.is_hop != 0)
      hops[undo.address] = {reinterpret_cast<const char*>(undo.patched), PMUD_JUMP_BYTES};
  }
  for (ResumePoint& point : points) {
    const auto hop = hops.find(point.pc);
    if (hop == hops.end()) continue;
    const std::string_view jump = hop->second;
    if (memory.Read(point.pc, jump.size()) != jump) continue;
    MoveResumePoint(point, point.pc + jump.size() + Load<int32_t>(&jump[1]), memory);
  }
}

bool IsInside(const PatchTable& table, uint64_t pc) {
  const auto contains = [pc](const pmud_region& region) {
    return pc - region.address < region.bytes;
  };
  return contains(table.agent) || std::ranges::any_of(table.regions, contains);
}

}  // namespace

Result<std::set<pid_t>> RestoreCode(const ProcessMemory& memory, const std::vector<pid_t>& tids) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(tids.front()));
  const std::vector<PatchTable> tables = ReadPatchTables(memory, mappings);
  std::set<pid_t> inside;
  const bool has_changed_vdso =
      HasInjectedCode(memory, mappings) || HasTransferCode(memory, mappings);
  if (tables.empty() && !has_changed_vdso) return inside;
  std::vector<ResumePoint> points = FindResumePoints(tids, memory, mappings);
  EraseTransferCode(memory, mappings, points);
  for (const ResumePoint& point : points) {
    if (IsInInjectedCode(mappings, point.pc)) inside.insert(point.tid);
  }
  for (const PatchTable& table : tables) {
    MoveThreadsPastHops(table.undos, points, memory);
    PMUD_TRY(EditCode(memory, table.undos, Edit::kTakeOff));
    LowerSemaphores(memory, table.agent.address, mappings);
    for (size_t i = 0; i < table.regions.size(); ++i) {
      pmud_region region = table.regions[i];
      if (std::exchange(region.undo_count, 0) == 0) continue;
      PMUD_TRY(memory.WriteAs(AddressOfRegionEntry(table.agent.address, i), region));
    }
    for (const ResumePoint& point : points) {
      if (IsInside(table, point.pc)) inside.insert(point.tid);
    }
  }
  return inside;
}

Result<> TakeOffSome(const std::vector<pmud_undo>& undos, const ProcessMemory& memory,
                     const std::vector<pid_t>& tids) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(tids.front()));
  std::vector<ResumePoint> points = FindResumePoints(tids, memory, mappings);
  MoveThreadsPastHops(undos, points, memory);
  return EditCode(memory, undos, Edit::kTakeOff);
}

Result<> AbandonAgents(const ProcessMemory& memory, pid_t tid) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(tid));
  for (const PatchTable& table : ReadPatchTables(memory, mappings))
    PMUD_TRY(memory.WriteAs(table.agent.address + offsetof(pmud_agent, magic), uint64_t{0}));
  return Ok{};
}

Result<> UnmapAgents(const ProcessMemory& memory, Injector& injector) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(injector.tid()));
  for (const PatchTable& table : ReadPatchTables(memory, mappings)) {
    // Each entry goes before its mapping, whose address the target may then use for something else.
    for (size_t i = 0; i < table.regions.size(); ++i) {
      const pmud_region& region = table.regions[i];
      if (region.bytes == 0) continue;
      PMUD_TRY(injector.Prepare());
      PMUD_TRY(memory.WriteAs(AddressOfRegionEntry(table.agent.address, i), pmud_region{}));
      PMUD_TRY(injector.Call("munmap", SYS_munmap, {region.address, region.bytes}));
    }
    PMUD_TRY(injector.Call("munmap", SYS_munmap, {table.agent.address, table.agent.bytes}));
  }
  EraseInjectedCode(memory, mappings);
  return Ok{};
}

}  // namespace pmud
