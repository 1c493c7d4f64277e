// The sets of patches that are in one address space, as its libraries come and go.
#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/patch/agent/agent_memory.h"
#include "daemon/engine/patch/process/patch_set.h"

namespace pmud {

using PatchSets = std::vector<std::shared_ptr<const PatchSet>>;

// It holds only addresses, so a forked child begins with a copy of its parent's.
class PlacedPatches {
 public:
  // This may be called while the process runs.
  bool NeedsUpdate(const PatchSets& sets, const ProcessMemory& memory,
                   const std::vector<Mapping>& mappings) const;

  // Takes off the windows that the sets no longer have. It is called as Update is, and before it.
  // Returns the probes that have lost their hooks, or nothing if no set has been replaced.
  Result<std::optional<std::set<uint32_t>>> Shrink(const PatchSets& sets,
                                                   const ProcessMemory& memory, AgentMemory& agent,
                                                   const std::vector<pid_t>& tids);

  // Patches what has been loaded, and forgets what is gone. `tids` are all the threads, parked.
  // Returns why some files could not be patched. They are not tried again.
  Result<std::vector<Error>> Update(const PatchSets& sets, const ProcessMemory& memory,
                                    AgentMemory& agent, Injector& injector,
                                    const std::vector<pid_t>& tids);

  bool IsInStub(uint64_t pc) const;
  struct Original {
    uint64_t address = 0;
    // A thread may be sent there, because that is where the jump to the stub is.
    bool is_window_start = false;
  };
  // Returns where the instruction was, if `pc` is that of a copy in a stub.
  std::optional<Original> OriginalOf(uint64_t pc) const;

  // Whether the process has yet to load some file that has hooks.
  bool awaits_files(const PatchSets& sets) const;
  // Whether the loader will wait for us when it loads one.
  bool has_loader_hook() const;

 private:
  struct Placement {
    std::shared_ptr<const PatchSet> set;
    uint64_t bias = 0;
    // The index of its entry in the agent's table. It is unset if the set could not be placed.
    std::optional<size_t> region;
    uint64_t stubs_address = 0;
  };

  bool Has(const PatchSet& set, uint64_t bias) const;
  static bool IsGone(const Placement& placement, const ProcessMemory& memory,
                     const std::vector<Mapping>& mappings);
  static Result<LinkedPatches> MapStubs(const Placement& placement, const ProcessMemory& memory,
                                        uint64_t handler, Injector& injector);
  std::vector<uint64_t> FollowedFunctions(const PatchSets& sets,
                                          const std::vector<Mapping>& mappings) const;

  std::vector<Placement> placements_;
};

}  // namespace pmud
