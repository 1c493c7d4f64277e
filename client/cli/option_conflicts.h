// Refuses options that contradict each other, or that need another option which is missing.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

Result<> RefuseConflicts(const Arguments& arguments, const OptionValues& values);

}  // namespace pmud
