// Reads -p, and gives "-p PID -- sleep 5" the meaning that it has in perf.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

// Call it once -d has been read.
Result<> ReadTargets(const Arguments& arguments, OptionValues& values);

}  // namespace pmud
