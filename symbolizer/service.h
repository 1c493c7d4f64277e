// The symbolizer process: the only one that parses a target's ELF, DWARF or instructions.
//
// Those bytes may be hostile, so it first gives up root, and it is handed every file as a
// descriptor. If it crashes or hangs, the daemon starts another.
//
// proto/symbolizer.proto defines the questions. The daemon first has a file loaded, which makes a
// Module (module/module.h). It then asks what to probe for a SPEC (specs/resolve.h), where
// functions exit, how to unwind a frame, and what to call one. CMakeLists.txt lists the folders.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Answers sym::Questions until the daemon closes the socket.
Result<> RunSymbolizer(Fd socket);

}  // namespace pmud
