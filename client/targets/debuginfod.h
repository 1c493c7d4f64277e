// Fetches debug files from the servers in $DEBUGINFOD_URLS. The client does this, not the daemon,
// so that it happens with the user's rights and goes into the user's cache.
#pragma once

#include <string>
#include <vector>

#include "client/targets/file_finder.h"

namespace pmud {

// Adds to the debug_files of those that lack some. What goes wrong is said, and is no error.
void FetchDebugFiles(const std::vector<FoundFile>& files, const std::string& socket);

}  // namespace pmud
