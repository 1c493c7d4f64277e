// An option is obeyed or refused. This refuses those that the command accepts, but that the chosen
// format or the other options would leave without any effect.
//
// An option that only asks for less of what is absent anyway, such as -e none with --format perf,
// is obeyed as it stands.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

Result<> RefuseUnusedOptions(const OptionTexts& texts, const Options& options);

// The part of that which attach and stop can do only once they know the session.
Result<> RefuseUnusedStackOptions(const ViewOptions& view);

}  // namespace pmud
