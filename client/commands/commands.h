// One function for each of pmuclient's commands. Each returns the exit status.
#pragma once

#include "client/cli/command_options.h"
#include "common/result.h"
#include "proto/control.pb.h"

namespace pmud {

// Also stat and top, which are a probe with a view of totals.
Result<int> Probe(const Options& options);
Result<int> Record(const Options& options);
Result<int> Replay(const Options& options);
Result<int> Diff(const Options& options);
Result<int> OpenCl(const Options& options);
Result<int> List(const Options& options);
Result<int> Explain(const Options& options);
Result<int> Events(const Options& options);
Result<int> Doctor(const Options& options);
Result<int> Sessions(const Options& options);
// What that prints.
Result<pb::SessionList> AskForSessions(const Options& options);
// Also stop, which shows the session as it ends.
Result<int> Attach(const Options& options);

}  // namespace pmud
