// Notices that a process runs a copy of a file's code, and no longer the file.
//
// Some programs move their code to anonymous memory, to have it on huge pages. A probe sits on the
// file, so it never reaches the copy. The file's data stays mapped, and that is how this knows.
#pragma once

#include <vector>

#include "common/os/process.h"

namespace pmud {

// For each copy in a process's mappings, one mapping that remains of its file.
std::vector<Mapping> FilesWithCopiedCode(const std::vector<Mapping>& all_mappings);

}  // namespace pmud
