// Finds out whether processes use x86 shadow stacks, in which case no probe may go on a `call`.
//
// The kernel emulates a probed call. All but the newest kernels push its return address only on the
// ordinary stack. At the return, the processor sees that the two stacks differ and kills the
// program.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace pmud {

// Whether the processor has shadow stacks and the kernel lets programs use them.
bool MachineHasShadowStacks();

// Returns one of these processes that has a shadow stack, or whose environment turns one on at
// exec.
std::optional<pid_t> FindShadowStackUser(const std::vector<pid_t>& pids);

}  // namespace pmud
