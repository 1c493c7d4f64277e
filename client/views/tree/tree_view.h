// --format tree: the traced calls as a call tree, with the count, the total time and the own time
// of each path.
//
//   tree_view.cc    turns each sample into a TimedCall, and says what the tree lacks
//   call_sorter.h   puts each call after its parent
//   open_calls.h    finds that parent
//   path_totals.h   adds the calls up
//   tree_text.h     writes the table
#pragma once

#include <memory>

#include "client/views/view.h"

namespace pmud {

// The trace must have whole calls, each as a sample of its own.
std::unique_ptr<View> MakeTreeView(const ViewOptions& options, Output& output);

}  // namespace pmud
