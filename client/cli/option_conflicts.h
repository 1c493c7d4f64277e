// Refuses options that contradict each other.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

Result<> CheckConflicts(const OptionTexts& texts, const Options& options);

}  // namespace pmud
