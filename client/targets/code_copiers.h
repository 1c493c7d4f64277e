// Keeps a probe from killing a command that is about to move its code to huge pages.
//
// Such a program copies its code to other memory as it starts, and a probe's breakpoint with it.
// The kernel does not know the copy, so the program dies of SIGTRAP when it gets there. pmud cannot
// intervene at the moment of the copy, so it looks for the settings that tell programs to make one.
#pragma once

#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

// Fails if `command`, in this process's environment, would copy the code of the file at `path`.
// `is_program` says whether that is the command's own program.
Result<> CheckCodeStaysInPlace(const std::vector<std::string>& command, const std::string& path,
                               bool is_program);

}  // namespace pmud
