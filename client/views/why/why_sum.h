// Adds up where the time of many calls went, for a row of totals.
//
//   sum.Add(sample, copies);
//   WhyText(sum.Total(), ...);
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "client/views/why/lasting_copies.h"
#include "trace/why.h"

namespace pmud {

class WhySum {
 public:
  // The sample must have a Why. `copies` must outlive the sum.
  void Add(const Sample& sample, LastingCopies& copies);

  bool empty() const { return calls_ == 0; }
  // The process that made all the calls that waited, or 0 if there were several or none.
  uint32_t pid() const { return pid_.value_or(0); }
  // Its state is unknown only if that of every call was. Its waits have no spans.
  Why Total() const;
  // This is quicker, but only its times are to be used.
  const Why& times() const { return sum_; }

 private:
  // The kind, the system call, the two stacks, and the waker with its thread and stack.
  using WaitKey =
      std::tuple<pb::Wait::Kind, std::string_view, const Stack*, std::vector<std::string_view>,
                 pb::Wait::Waker, const Thread*, const Stack*>;

  void AddWait(const Wait& wait, LastingCopies& copies);
  void AddActivity(const Activity& activity, LastingCopies& copies);

  uint64_t calls_ = 0;
  std::optional<uint32_t> pid_;
  pb::Why::State last_unknown_state_ = pb::Why::STATE_LOST;
  // Its lists are in the order in which their entries first came, and these have their indexes.
  Why sum_;
  std::map<WaitKey, size_t> wait_indexes_;
  std::map<std::pair<const Stack*, std::string_view>, size_t> activity_indexes_;
};

}  // namespace pmud
