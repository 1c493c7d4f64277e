// Finds the files of the SPECs that --until and --under name. Either may leave out its FILE.
#pragma once

#include <vector>

#include "client/live/live_options.h"
#include "client/targets/file_finder.h"

namespace pmud {

// `specs` are those of the probes. This appends the others, or else notes in each that --until
// names a marker of its own file.
Result<> AddRelatedSpecs(const SpecOptions& options, FileFinder& finder,
                         std::vector<PlannedSpec>& specs);

}  // namespace pmud
