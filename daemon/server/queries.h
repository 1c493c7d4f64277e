// The requests that only ask: each sends its answer, and probes no target.
#pragma once

#include "daemon/async/async_channel.h"
#include "daemon/files/passed_files.h"
#include "daemon/state/services.h"

namespace pmud {

Task<Result<>> List(const pb::ListRequest& request, PassedFiles& passed, Services& services,
                    AsyncChannel& client);
Task<Result<>> Explain(const pb::TraceRequest& request, PassedFiles& passed, Services& services,
                       AsyncChannel& client);
Task<Result<>> Inspect(const pb::InspectRequest& request, PassedFiles& passed, Services& services,
                       AsyncChannel& client);
Task<Result<>> Events(AsyncChannel& client);

}  // namespace pmud
