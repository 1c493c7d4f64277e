// Deals with a thread that has faulted in pmud's code, before the program gets the signal.
#pragma once

#include <optional>
#include <string>

#include "daemon/engine/patch/process/patched_process.h"

namespace pmud {

// A program may forbid itself to read the TSC, as seccomp's strict mode does. The agent then
// faults, and the daemon reads it instead. The agent may also fault as it reads Python's frames,
// and then goes on without that word. Returns whether it was one of these, so that the signal must
// be dropped.
bool MendFaultOfAgent(pid_t tid, const PatchedProcess& process, const ProcessMemory& memory);

// If a displaced instruction has faulted, a handler and a core dump should see it at its own
// address. Returns a notice if the user may be misled, whether or not that could be arranged.
std::optional<std::string> PutFaultAtOriginal(pid_t tid, int signal, const PlacedPatches& patches);

}  // namespace pmud
