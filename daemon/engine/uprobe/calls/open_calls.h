// Looks through the calls that the kernel holds as under way, for those that no exit will end.
#pragma once

#include <vector>

#include "daemon/engine/uprobe/kernel/programs.h"

namespace pmud {

// Blocks. With `is_last`, each call gets a verdict, and those that are really under way are
// pending.
std::vector<pmud_verdict> ReviewOpenCalls(Programs& programs, bool is_confined, bool is_last);

}  // namespace pmud
