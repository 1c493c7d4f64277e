// The views of an OpenCL trace, each in a file of its own.
#pragma once

#include "client/views/view.h"

namespace pmud {

// The first two show each call and then the totals. With `totals` in the options, they show only
// the totals.
std::unique_ptr<View> MakeOpenClText(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeOpenClJson(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeOpenClTimeline(const ViewOptions& options, Output& output);

}  // namespace pmud
