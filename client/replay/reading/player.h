// Plays one or more recordings to a sink as one trace, in the order of time. The sink gets the same
// calls as from a live trace.
//
//   PMUD_TRY(Play(recordings, MergeHeaders(recordings), view, [&] { return output.Flush(); }));
#pragma once

#include <functional>
#include <vector>

#include "client/replay/reading/merged_header.h"

namespace pmud {

// `before_read` is called between packets, since reading the next may wait for a pipe. If it fails,
// the play ends with that failure.
Result<> Play(const std::vector<Recording*>& recordings, const MergedHeader& merged,
              TraceSink& sink, const std::function<Result<>()>& before_read);

}  // namespace pmud
