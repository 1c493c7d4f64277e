// Leaves traced processes as they were found: their code, their mappings and their registers.
#pragma once

#include <functional>

#include "daemon/engine/patch/ptrace/tracees.h"

namespace pmud {

// The address space must be held, and is held afterwards unless this fails. If a thread will not
// leave the agent, or a handler may yet return there, the code is restored and the mappings stay.
Result<> RemovePatches(Tracees& tracees, AddressSpace& space);

// Removes the patches from every address space and detaches from it. `prepare` is called for each,
// once it is held, and returns whether it still is. Returns the processes that still have patches.
using PrepareRemoval = std::function<bool(const SpacePointer&)>;
std::vector<pid_t> DetachFromAll(Tracees& tracees, const PrepareRemoval& prepare);

// Blocks. Takes off the patches that a killed pmud has left in a process, and returns their number.
Result<uint64_t> CleanProcess(pid_t pid);

}  // namespace pmud
