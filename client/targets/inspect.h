// Asks the daemon what the client needs to know of files that it does not parse itself.
#pragma once

#include <string>
#include <vector>

#include "client/targets/file_finder.h"
#include "proto/control.pb.h"

namespace pmud {

// One for each file. `socket` is as for DaemonLink.
Result<std::vector<pb::InspectedFile>> Inspect(const std::vector<FoundFile>& files,
                                               const std::string& socket);

}  // namespace pmud
