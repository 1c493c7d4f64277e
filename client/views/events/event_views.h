// The views that show each hit. Each is in a file of its own, and client/views/view.h says how to
// add one.
#pragma once

#include <memory>

#include "client/views/view.h"

namespace pmud {

std::unique_ptr<View> MakeTextView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakeJsonView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakePerfView(const ViewOptions& options, Output& output);
std::unique_ptr<View> MakePerfettoView(const ViewOptions& options, Output& output);

}  // namespace pmud
