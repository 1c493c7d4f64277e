// Plays one or more recordings to a sink as one trace, in the order of time.
#pragma once

#include <functional>
#include <vector>

#include "client/replay/reading/merged_header.h"

namespace pmud {

// `between_frames` is called before each read, which may wait. Its failure ends the play.
Result<> Play(const std::vector<Recording*>& recordings, const MergedHeader& merged,
              TraceSink& sink, const std::function<Result<>()>& between_frames);

}  // namespace pmud
