// A session of stat has only the totals that the kernel kept, and so has a recording of one. They
// can be shown as that stat would have, or added up further, but they cannot be taken apart.
#pragma once

#include <optional>

#include "client/cli/command_options.h"
#include "common/result.h"
#include "proto/trace.pb.h"

namespace pmud {

// The view that a detached trace was started with, by the command line in its header. Unset for
// other traces, and if this client cannot make sense of that line.
std::optional<ViewOptions> ViewAtDetach(const pb::Header& header);

// Completes `view` with the keys, the sum and the slowest calls of `kept`, where it has none of its
// own. Fails if it asks for others.
Result<> FitToKeptTotals(const ViewOptions& kept, ViewOptions& view);

}  // namespace pmud
