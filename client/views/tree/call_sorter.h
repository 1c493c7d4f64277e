// Sorts any number of calls in a fixed amount of memory.
//
// A call is reported when it ends, so `main` comes after the millions of calls within it. A tree is
// far simpler to build with each parent ahead of its children. What does not fit in memory is
// written to a temporary file in sorted runs, which are merged at the end.
#pragma once

#include <functional>
#include <vector>

#include "client/views/tree/timed_call.h"
#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class CallSorter {
 public:
  explicit CallSorter(size_t calls_in_memory = size_t{1} << 19) : run_length_(calls_in_memory) {}

  Result<> Add(const TimedCall& call);
  // Call this once, after the last Add.
  Result<> VisitInOrder(const std::function<void(const TimedCall&)>& visit);

 private:
  Result<> WriteRun();
  Result<> MergeRuns(const std::function<void(const TimedCall&)>& visit) const;

  const size_t run_length_;
  std::vector<TimedCall> run_;
  // All its runs but the last have run_length_ calls.
  Fd file_;
  uint64_t calls_in_file_ = 0;
};

}  // namespace pmud
