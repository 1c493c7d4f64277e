#pragma once

namespace pmud {

// Switches that turn a fast path off, to compare it with the plain one or to get around a fault.
struct DaemonOptions {
  bool use_uprobe_multi = true;
  bool unwind_in_kernel = true;
};

}  // namespace pmud
