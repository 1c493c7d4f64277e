// Answers the requests that only ask for information. Each function sends its replies to the
// client, and attaches no probe to any target.
#pragma once

#include "daemon/async/async_channel.h"
#include "daemon/files/passed_files.h"
#include "daemon/state/services.h"

namespace pmud {

// Sends the names that a SPEC matches.
Task<Result<>> AnswerList(const pb::ListRequest& request, PassedFiles& passed, Services& services,
                          AsyncChannel& client);

// Plans a trace, and sends where its probes would go and what they would cost.
Task<Result<>> AnswerExplain(const pb::TraceRequest& request, PassedFiles& passed,
                             Services& services, AsyncChannel& client);

// Sends what the client needs to know about files but does not parse itself: their run paths, and
// the build IDs of the debug files that they lack.
Task<Result<>> AnswerInspect(const pb::InspectRequest& request, PassedFiles& passed,
                             Services& services, AsyncChannel& client);

// Sends the perf events that this machine can count.
Task<Result<>> AnswerEvents(AsyncChannel& client);

}  // namespace pmud
