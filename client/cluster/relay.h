// The node's side of kubectl pmud. It runs an ordinary live trace, and passes its packets to stdout
// in place of showing them. relay_protocol.h describes the conversation.
#pragma once

#include "client/live/live_options.h"
#include "common/result.h"

namespace pmud {

// A failure of the trace goes to stdout too. Returns whether the trace ended well.
Result<bool> RunRelay(const LiveOptions& live, const SpecOptions& specs);

}  // namespace pmud
