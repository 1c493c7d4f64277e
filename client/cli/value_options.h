// Checks the options about calls and their values, as far as that can be done without the program.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

// After the view's options have been applied.
Result<> CheckValueOptions(const OptionTexts& texts, Options& options);

}  // namespace pmud
