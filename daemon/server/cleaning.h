// Takes off the patches that a killed pmud has left in processes. They do nothing any more, but no
// probe can go where they are.
#pragma once

#include <string>
#include <vector>

#include "daemon/async/async_channel.h"
#include "daemon/files/passed_files.h"
#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

Task<Result<>> AnswerClean(const pb::CleanRequest& request, PassedFiles& passed, Services& services,
                           AsyncChannel& client);

// Cleans the running processes that the trace is about. Returns notices for the user.
Task<std::vector<std::string>> CleanBeforeTrace(const pb::TraceRequest& request,
                                                PassedFiles& passed, Services& services);

}  // namespace pmud
