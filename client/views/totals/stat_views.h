// The views that show a table of totals. Each is in a file of its own.
#pragma once

#include <memory>

#include "client/views/view.h"

namespace pmud {

std::unique_ptr<View> MakeStatTextView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeStatJsonView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeIntervalsView(const ViewOptions& options, Output& output);

}  // namespace pmud
