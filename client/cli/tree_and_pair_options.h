// Reads --key, --until-key and --under, and refuses what does not go with them or with
// --format tree.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

// Call this once the captures, the view and the events have been read.
Result<> ReadTreeAndPairOptions(const Arguments& arguments, OptionValues& values);

}  // namespace pmud
