// Fetches debug files from the servers in $DEBUGINFOD_URLS. The client does this, not the daemon,
// so that it happens with the user's rights and goes into the user's cache.
#pragma once

#include <vector>

#include "client/targets/found_file.h"

namespace pmud {

// Adds to the debug_files of each file that lacks debug info. A failure is told to the user, and
// the command goes on without that debug info.
void FetchDebugFiles(const std::vector<FoundFile>& files, const FileReading& reading);

}  // namespace pmud
