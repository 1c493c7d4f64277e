// Some options can be checked only against a trace's header: --by size needs a trace that captured
// `size`, and --slowest needs one that timed calls. These checks run before any output is opened.
#pragma once

#include "client/views/view_options.h"
#include "common/result.h"
#include "proto/trace.pb.h"

namespace pmud {

// Makes keys such as "host" and "tid" mean the machine and the thread, unless the trace has a
// captured value of that name.
void ResolveThreadKeys(const pb::Header& header, GroupBy& by);

// Fails, as wrong usage, if the trace lacks something that the options ask for.
Result<> CheckView(const ViewOptions& options, const pb::Header& header);

}  // namespace pmud
