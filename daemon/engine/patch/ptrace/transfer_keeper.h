// Keeps a stop from cutting short a blocking write, send, or recv with MSG_WAITALL.
//
// A call that has already moved some bytes is not restarted by the kernel. It returns their number,
// and a program that has no signal handlers need not be ready for that. So the thread is sent to a
// few instructions that move the rest, and return the sum. They lie in the unused end of the vDSO,
// and need no help, so the daemon may detach or be killed while a thread sleeps there.
#pragma once

#include <vector>

#include "daemon/engine/patch/ptrace/registers.h"
#include "daemon/engine/patch/ptrace/resume_points.h"

namespace pmud {

// Call this when the thread has parked, with `signal` 0, or is about to get a signal. `call` is
// what InterruptedCalls has found.
void KeepTransferGoing(pid_t tid, int signal, const std::optional<Syscall>& call,
                       const ProcessMemory& memory);

bool HasTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings);
// Does nothing if one of the points is in the instructions.
void EraseTransferCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings,
                       const std::vector<ResumePoint>& points);

}  // namespace pmud
