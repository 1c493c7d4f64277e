// Detects a process that runs a copy of a file's code instead of the file itself.
//
// Some programs move their code to anonymous memory, to have it on huge pages. A uprobe sits on the
// file, so it never fires in the copy. The file's data stays mapped right above the copy, which is
// how the copy can be recognised.
#pragma once

#include <vector>

#include "common/os/process.h"

namespace pmud {

// Given all of a process's mappings, returns one remaining mapping of each file that was copied.
std::vector<Mapping> FilesWithCopiedCode(const std::vector<Mapping>& all_mappings);

}  // namespace pmud
