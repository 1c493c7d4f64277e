#include "daemon/engine/patch/process/placed_patches.h"

#include <sys/syscall.h>

#include <algorithm>

#include "daemon/engine/patch/memory/patch_table.h"
#include "daemon/engine/patch/process/removal.h"
#include "daemon/engine/patch/ptrace/resume_points.h"

namespace pmud {
namespace {

// A thread that stands inside a window goes on at the same instruction in the stub.
void MoveThreadsToStubs(const LinkedPatches& linked, std::vector<ResumePoint>& points,
                        const ProcessMemory& memory) {
  for (ResumePoint& point : points) {
    const auto copy = std::ranges::lower_bound(linked.copies, std::pair(point.pc, uint64_t{0}));
    if (copy != linked.copies.end() && copy->first == point.pc)
      MoveResumePoint(point, copy->second, memory);
  }
}

}  // namespace

bool PlacedPatches::Has(const PatchSet& set, uint64_t bias) const {
  return std::ranges::any_of(placements_, [&](const Placement& placement) {
    return placement.set.get() == &set && placement.bias == bias;
  });
}

bool PlacedPatches::IsGone(const Placement& placement, const ProcessMemory& memory,
                           const std::vector<Mapping>& mappings) {
  const PatchSet& set = *placement.set;
  if (const sym::Window* window = placement.region ? set.FirstJump() : nullptr) {
    const std::string code = memory.Read(placement.bias + window->address(), PMUD_JUMP_BYTES);
    // The program may have moved its code to other memory at the same address, as for huge pages.
    if (code == LinkedJump(*window, placement.bias, placement.stubs_address)) return false;
    // A library that has been unloaded and loaded again has its original bytes.
    if (window->original().starts_with(code)) return true;
  }
  // The program may have made the code writable, as for a hook of its own. It is still there then.
  const sym::Window& first = set.patches.windows(0);
  return std::ranges::none_of(mappings, [&](const Mapping& mapping) {
    return mapping.inode != 0 &&
           AddressOfOffset(mapping, first.offset()) == placement.bias + first.address() &&
           IsFileOf(set.file->fd(), mapping);
  });
}

bool PlacedPatches::NeedsUpdate(const PatchSets& sets, const ProcessMemory& memory,
                                const std::vector<Mapping>& mappings) const {
  for (const Placement& placement : placements_) {
    if (IsGone(placement, memory, mappings)) return true;
  }
  for (const std::shared_ptr<const PatchSet>& set : sets) {
    for (const uint64_t bias : set->FindLoadBiases(mappings)) {
      if (!Has(*set, bias)) return true;
    }
  }
  return false;
}

Result<LinkedPatches> PlacedPatches::MapStubs(const Placement& placement,
                                              const ProcessMemory& memory, uint64_t handler,
                                              Injector& injector) {
  const PatchSet& set = *placement.set;
  if (set.HasFileChanged()) return Fail("{} has changed since pmud read it", set.file->path());
  if (!set.FindChangedBytes(memory, placement.bias).empty())
    return Fail("a uprobe or a hook has changed the code of {} in it", set.file->path());
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(injector.tid()));
  PMUD_ASSIGN(const uint64_t address, set.FindRoom(mappings, placement.bias));
  PMUD_TRY(injector.Call("mmap", SYS_mmap,
                         {address, set.MappingBytes(), PROT_READ | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~0ULL, 0}));
  LinkedPatches linked(set, placement.bias, address, handler);
  PMUD_TRY(memory.Write(address, linked.content));
  return linked;
}

Result<std::optional<std::set<uint32_t>>> PlacedPatches::Shrink(const PatchSets& sets,
                                                                const ProcessMemory& memory,
                                                                AgentMemory& agent,
                                                                const std::vector<pid_t>& tids) {
  std::optional<std::set<uint32_t>> probes;
  for (Placement& placement : placements_) {
    const auto successor = std::ranges::find_if(
        sets, [&](const auto& set) { return set->IsSuccessorOf(*placement.set); });
    if (successor == sets.end()) continue;
    const std::shared_ptr<const PatchSet> before = std::exchange(placement.set, *successor);
    if (!placement.region) continue;
    if (!probes) probes.emplace();
    for (size_t i = 0; i < before->hooks.size(); ++i) {
      const pmud_hook& hook = before->hooks[i];
      const bool is_turned_off = hook.is_off != placement.set->hooks[i].is_off;
      if (is_turned_off && hook.is_entry != 0) probes->insert(hook.probe);
    }

    const LinkedPatches old(*before, placement.bias, placement.stubs_address, agent.address());
    const LinkedPatches now(*placement.set, placement.bias, placement.stubs_address,
                            agent.address());
    std::vector<pmud_undo> removed;
    for (size_t i = 0; i < old.undos.size(); ++i) {
      if (now.undos[i].displaced_bytes == 0) removed.push_back(old.undos[i]);
    }
    PMUD_TRY(TakeOffSome(removed, memory, tids));
    // The stubs are the same, so a thread that is still in one finds only its hooks turned off.
    PMUD_TRY(memory.Write(placement.stubs_address, now.content));
  }
  if (!probes) return probes;
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(tids.front()));
  PMUD_TRY(agent.SetFollowed(FollowedFunctions(sets, mappings)));
  return probes;
}

Result<std::vector<Error>> PlacedPatches::Update(const PatchSets& sets, const ProcessMemory& memory,
                                                 AgentMemory& agent, Injector& injector,
                                                 const std::vector<pid_t>& tids) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadMappings(injector.tid()));
  std::erase_if(placements_, [&](const Placement& placement) {
    if (!IsGone(placement, memory, mappings)) return false;
    // If this fails, the stubs only stay mapped.
    if (placement.region) (void)agent.RemoveRegion(*placement.region, injector);
    return true;
  });

  std::vector<Error> failures;
  std::vector<LinkedPatches> added;
  for (const std::shared_ptr<const PatchSet>& set : sets) {
    for (const uint64_t bias : set->FindLoadBiases(mappings)) {
      if (Has(*set, bias)) continue;
      Placement& placement = placements_.emplace_back(Placement{set, bias});
      Result<LinkedPatches> linked = MapStubs(placement, memory, agent.address(), injector);
      if (!linked.ok()) {
        failures.push_back(linked.error());
        continue;
      }
      PMUD_ASSIGN(placement.region, agent.AddRegion(linked->region));
      placement.stubs_address = linked->region.address;
      added.push_back(*std::move(linked));
    }
  }

  // A system call may have let a signal through, so the threads are looked at only after the last.
  PMUD_TRY(injector.CheckIsParked());
  std::vector<ResumePoint> points = FindResumePoints(tids, memory, mappings);
  for (LinkedPatches& linked : added) {
    MoveThreadsToStubs(linked, points, memory);
    PMUD_TRY(EditCode(memory, std::move(linked.undos), Edit::kPutOn));
  }
  PMUD_TRY(agent.SetFollowed(FollowedFunctions(sets, mappings)));
  return failures;
}

std::vector<uint64_t> PlacedPatches::FollowedFunctions(const PatchSets& sets,
                                                       const std::vector<Mapping>& mappings) const {
  // A function's exits may be in several sets of its file.
  std::set<const CodeFile*> failed_files;
  for (const Placement& placement : placements_) {
    if (!placement.region) failed_files.insert(placement.set->file.get());
  }
  std::vector<uint64_t> functions;
  for (const std::shared_ptr<const PatchSet>& set : sets) {
    if (failed_files.contains(set->file.get())) continue;
    for (const Mapping& code : CodeMappingsOf(set->file->fd(), mappings)) {
      for (const JumpTarget& function : set->followed) {
        const std::optional<uint64_t> address = AddressOfOffset(code, function.offset);
        if (address) functions.push_back(*address);
      }
    }
  }
  return functions;
}

bool PlacedPatches::IsInStub(uint64_t pc) const {
  return std::ranges::any_of(placements_, [pc](const Placement& placement) {
    return placement.region && pc - placement.stubs_address < placement.set->MappingBytes();
  });
}

std::optional<PlacedPatches::Original> PlacedPatches::OriginalOf(uint64_t pc) const {
  for (const Placement& placement : placements_) {
    const uint64_t place = pc - placement.stubs_address;
    if (!placement.region || place >= placement.set->MappingBytes()) continue;
    for (const sym::Window& window : placement.set->patches.windows()) {
      const auto copy = std::ranges::find(window.after_hooks(), place);
      if (copy == window.after_hooks().end()) continue;
      const uint32_t in_window =
          window.instructions()[static_cast<int>(copy - window.after_hooks().begin())];
      return Original{placement.bias + window.address() + in_window,
                      in_window == 0 && !window.jump().empty()};
    }
  }
  return std::nullopt;
}

bool PlacedPatches::awaits_files(const PatchSets& sets) const {
  return std::ranges::any_of(sets, [this](const std::shared_ptr<const PatchSet>& set) {
    return !set->hooks.empty() && std::ranges::count(placements_, set, &Placement::set) == 0;
  });
}

bool PlacedPatches::has_loader_hook() const {
  const auto is_for_loader = [](const pmud_hook& hook) {
    return hook.is_loader != 0 && hook.is_off == 0;
  };
  return std::ranges::any_of(placements_, [&](const Placement& placement) {
    return placement.region && std::ranges::any_of(placement.set->hooks, is_for_loader);
  });
}

}  // namespace pmud
