// Finds the files of SPECs in all their forms, including those that leave the choice to pmud:
//
//   libc:malloc        that file, which FileFinder finds
//   libssl*:SSL_read   each file that matches the glob and has the function
//   malloc             the file whose malloc the target uses
//
// The client parses no ELF, so the daemon says which files have a function.
#pragma once

#include <string>
#include <vector>

#include "client/targets/file_finder.h"

namespace pmud {

// Returns one FoundSpec or more for each SPEC, in their order.
Result<std::vector<FoundSpec>> FindSpecs(const std::vector<std::string>& specs, FileFinder& finder);

}  // namespace pmud
