// Learns that a probed file is about to be overwritten in place, as `cp new old` does.
//
// The kernel would go on placing the probes at their old offsets, in the middle of the new code's
// instructions. A lease makes the writer's open() wait until the guard is gone, and so until the
// probes are. Where a lease is not to be had, the change is noticed only after it has begun.
#pragma once

#include <ctime>

#include "common/fd.h"
#include "daemon/capture/rights.h"

namespace pmud {

class WriteGuard {
 public:
  // The process must have SIGIO blocked. A member can hold up the writers only of their own files.
  WriteGuard(int file, const Rights& rights);

  bool HasWriter() const;

 private:
  Fd file_;
  bool has_lease_ = false;
  timespec modified_{};
};

}  // namespace pmud
