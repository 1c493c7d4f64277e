// The engine of --fast. It writes a jump over each site, to code of ours that runs in the target
// and leaves the hit in shared memory. docs/patching.md follows a hit through it.
//
//   memory/   reads a process's memory, and the tables that any pmud has left there
//   ptrace/   stops threads, and makes system calls in them
//   agent/    maps the code of the top-level agent/ into a process, and collects what it reports
//   process/  puts patches into one process, and takes them out
//   control/  the thread that does so for all the processes of a session
//   choice/   decides which probes are patched, and which are left to uprobes
//   session/  the Engine that ties those together
#pragma once

#include <memory>
#include <string>

#include "daemon/engine/code_claims.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/engine/room_requests.h"

namespace pmud {

// Both are null if nothing is patched.
struct PatchedPart {
  std::unique_ptr<Engine> engine;
  std::shared_ptr<CodeClaims> claims;
};

// Puts the patches on, silent, and tells the user what is left to uprobes. This is not done in
// Engine::Attach, because the outcome decides whether the uprobe engine has to be loaded at all.
Task<PatchedPart> PatchWhatCanBe(EngineContext context, Neighbours neighbours);

// Fills in the engine of each of the plan's explanations. It changes no process.
Task<> ExplainPatching(TracePlan& plan, Services& services);

// The rest block.

// Returns how many patches the process had.
Result<uint64_t> RemoveLeftPatches(pid_t pid);
// Counters need a gate whose monitor has them, and has the daemon as a target.
Result<pb::HookCosts> MeasureHookCosts(const std::vector<CounterEvent>& counters = {},
                                       Gate* gate = nullptr);
// Returns what was seen to work, for `pmuclient doctor`.
Result<std::string> CheckPatching();

}  // namespace pmud
