// Names probes in a notice, which should take a line or two however long a file's path is.
#pragma once

#include <string>
#include <vector>

namespace pmud {

// Lists the first few of some names of the form FILE:WHERE. If there are several, the folders of
// each file are left out, and so is a file that is the same as the one before, as in "libc:malloc,
// free and 7 more".
std::string SeveralProbes(const std::vector<std::string>& names);

}  // namespace pmud
