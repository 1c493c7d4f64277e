// Finds where a stopped thread tells the kernel which restartable sequence (rseq) it is in.
//
// The thread may be inside one, as an allocator's fast path is. The kernel clears that word when it
// finds the thread elsewhere, as in injected code, and would then not abort the sequence. So the
// word has to be put back.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>

#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

// Returns 0 if there is no word to put back.
uint64_t AddressOfSequencePointer(pid_t tid, const user_regs_struct& thread,
                                  const ProcessMemory& memory);

}  // namespace pmud
