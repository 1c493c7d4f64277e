// The symbolizer process: the only one that parses a target's ELF, DWARF or instructions.
//
// Those bytes may be hostile, so it first gives up root, and it is handed every file as a
// descriptor. If it crashes or hangs, the daemon starts another.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Answers sym::Questions until the daemon closes the socket.
Result<> RunSymbolizer(Fd socket);

}  // namespace pmud
