// Keeps probes off `call` instructions where processes have shadow stacks.
//
// The kernel performs a probed call itself. All but the newest push the return address only on the
// ordinary stack, and the processor then kills the program at the return, as it would an attacker.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace pmud {

// Whether the processor has shadow stacks and the kernel lets programs use them.
bool MachineHasShadowStacks();

// One of these processes that has a shadow stack, or whose environment turns one on at an exec.
std::optional<pid_t> FindShadowStackUser(const std::vector<pid_t>& pids);

}  // namespace pmud
