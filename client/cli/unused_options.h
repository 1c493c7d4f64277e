// Every option is obeyed or refused. This refuses the options that a command accepts, but that the
// chosen format or the other options would leave without any effect.
//
// An option that only asks for less of something that is absent anyway, such as -e none with
// --format perf, counts as obeyed.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

Result<> RefuseUnusedOptions(const Arguments& arguments, const OptionValues& values);

// The check of --max-stack, --no-inline and --native. attach and stop can make it only once they
// know what their session keeps.
Result<> RefuseUnusedStackOptions(const ViewOptions& view);

}  // namespace pmud
