// Turns the table of OpenCL functions into the SPECs of an ordinary trace.
#pragma once

#include <vector>

#include "client/opencl/opencl_options.h"
#include "client/targets/file_finder.h"

namespace pmud {

// Finds the OpenCL library that the targets use, and returns a SPEC for each function to probe.
Result<std::vector<PlannedSpec>> OpenClSpecs(const OpenClOptions& options, FileFinder& finder);

// For --device-time. It adds pmud's layer to $OPENCL_LAYERS, which the target command inherits. The
// user's own layers stay.
Result<> AddLayerToEnvironment();

}  // namespace pmud
