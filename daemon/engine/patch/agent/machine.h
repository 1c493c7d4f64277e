// What the agent needs of this machine's processor.
//
// machine_x86.cc and machine_arm64.cc implement this. "TSC" also stands for arm64's generic timer.
#pragma once

#include <sys/user.h>

#include <cstdint>

#include "abi/agent.h"
#include "common/result.h"

// A function that is a `ret` with two hooks. Between them it does what the stubs of an entry and an
// exit do. Its arguments are the agent's address and that of the two hooks.
extern "C" void pmud_hooked_return(const void* agent, const pmud_hook* hooks);

namespace pmud {

// An error is a clause that can follow "--fast uses uprobes here: ".
Result<> CheckMachineCanRunAgent();
bool HasRdpid();

uint64_t ReadTsc();
// If `code` begins with an instruction that reads the TSC, this does to the registers what that
// would, and returns true.
bool EmulateReadingTsc(std::string_view code, user_regs_struct& thread);
// If `code` begins with the load of the agent's guarded_load, this moves the thread past it, and
// returns true.
bool SkipGuardedLoad(std::string_view code, user_regs_struct& thread);

// Gives the calling thread the number 1, for an agent that is mapped in the daemon itself.
void BecomeFirstThread(pmud_control& control);

}  // namespace pmud
