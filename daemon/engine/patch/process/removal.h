// Takes out of a process whatever a pmud has put there. All its threads must be parked.
//
// It works from the tables in the process alone, so it also serves for a child that is not
// followed, and for the patches of a daemon that was killed. Either step may be repeated.
#pragma once

#include <set>

#include "abi/agent.h"
#include "daemon/engine/patch/ptrace/injector.h"

namespace pmud {

// Makes the code as its files have it. Returns the threads that have yet to leave a stub or the
// agent, which they will do by themselves if they may run for a moment.
Result<std::set<pid_t>> RestoreCode(const ProcessMemory& memory, const std::vector<pid_t>& tids);

// Takes off only these patches, on which no other may depend. Their stubs stay.
Result<> TakeOffSome(const std::vector<pmud_undo>& undos, const ProcessMemory& memory,
                     const std::vector<pid_t>& tids);

// Leaves the agents mapped for good, so that no later pmud unmaps them. Restore the code first.
Result<> AbandonAgents(const ProcessMemory& memory, pid_t tid);

// Call this only once no thread is left in a stub or an agent.
Result<> UnmapAgents(const ProcessMemory& memory, Injector& injector);

}  // namespace pmud
