// `pmuclient top`.
#pragma once

#include <memory>

#include "client/views/view.h"

namespace pmud {

// It takes over the terminal if the options say so. Otherwise it writes a table at each tick.
std::unique_ptr<View> MakeTopView(const ViewOptions& options, Output& output);

}  // namespace pmud
