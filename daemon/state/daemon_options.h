// Flags of pmud that turn a fast path off, to compare it with the plain one or to avoid a bug.
#pragma once

namespace pmud {

struct DaemonOptions {
  bool use_uprobe_multi = true;  // Off with --no-uprobe-multi.
  bool unwind_in_kernel = true;  // Off with --no-kernel-unwind.
};

}  // namespace pmud
