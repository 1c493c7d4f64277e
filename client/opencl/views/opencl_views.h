// The views of an OpenCL trace, each in a file of its own.
#pragma once

#include "client/views/view.h"

namespace pmud {

// With `totals` in the options, it shows only those.
std::unique_ptr<View> MakeOpenClText(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeOpenClJson(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeOpenClTimeline(const ViewOptions& options, Output& output);

}  // namespace pmud
