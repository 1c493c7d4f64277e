// The instructions that move the rest of a transfer, and return the sum. See transfer_keeper.h.
//
// transfer_code_x86.cc and transfer_code_arm64.cc implement this.
#pragma once

#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

// They begin with the system call.
extern const std::string_view kTransferCode;

// Whether the thread has stopped at that call.
bool IsInTransferCode(const user_regs_struct& thread, const ProcessMemory& memory);

// These two write to the stack, but change only the copy of the registers.

// Makes it seem that the thread had made `call` from the instructions, which are at `address`.
bool EnterTransferCode(pid_t tid, user_regs_struct& thread, const Syscall& call, uint64_t address,
                       const ProcessMemory& memory);
// Takes the thread back to its own call, which returns what has been moved so far.
bool LeaveTransferCode(user_regs_struct& thread, const ProcessMemory& memory);

}  // namespace pmud
