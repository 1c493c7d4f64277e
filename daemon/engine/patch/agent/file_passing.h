// Has a stopped process map a file that only the daemon has open.
//
// The process makes a pair of sockets, and the daemon sends the descriptor through them. The
// process has three more descriptors for that moment, which a kill of the daemon may leave open
// until an exec.
#pragma once

#include <span>

#include "daemon/engine/patch/ptrace/injector.h"

namespace pmud {

// Some memory that both have mapped, for the arguments of the system calls.
struct SharedScratch {
  std::span<char> own;
  uint64_t address_in_target = 0;
};

struct FileMapping {
  int file = -1;
  // If this is not 0, the file replaces what the process has there.
  uint64_t address = 0;
  uint64_t bytes = 0;
  int protection = 0;
  int flags = 0;
};

// Returns the address.
Result<uint64_t> MapFileInTarget(const FileMapping& mapping, SharedScratch scratch,
                                 Injector& injector);

}  // namespace pmud
