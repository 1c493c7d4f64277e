// A session of stat has only the totals that the kernel kept, and so has a recording of one. They
// can be shown as that stat would have shown them, or added up further, but they cannot be taken
// apart. For example, totals that were kept by pid and comm can be shown by pid, but not by stack.
#pragma once

#include "client/views/view_options.h"
#include "common/result.h"

namespace pmud {

// `kept` is the view for which the totals were kept. This completes `view` with its keys, its sum
// and its slowest calls, where `view` has none of its own. It fails if `view` asks for others.
Result<> FitToKeptTotals(const ViewOptions& kept, ViewOptions& view);

}  // namespace pmud
