// The functions that `pmuclient leaks` probes.
#pragma once

#include <vector>

#include "client/analysis/probes/process_functions.h"

namespace pmud {

// `files` come from FilesToSearch.
std::vector<PlannedSpec> AllocatorSpecs(const std::vector<FoundFile>& files);

}  // namespace pmud
