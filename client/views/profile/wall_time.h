// Makes the weight "wall", which draws running and waiting in one profile.
//
// A row's own running time is shared among the stacks at which it was sampled. A wait goes to its
// own stack, below a frame such as "[lock]". Time without a CPU stays at the call's stack, below
// "[runnable]". So the weight adds up to the same as "time" does.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/views/profile/profile.h"
#include "trace/why.h"

namespace pmud {

// These give indexes into Profile::frames.
struct FrameNumbers {
  // Sets the row's `frames` and `is_cut`. It leaves them alone if the stack shows no frame.
  std::function<void(const Stack*, Profile::Row&)> set_stack;
  std::function<uint32_t(std::string)> of_name;
};

class WallTime {
 public:
  // `whys` has one for each of the profile's rows.
  WallTime(Profile& profile, size_t weight, std::vector<Why> whys)
      : profile_(profile), weight_(weight), whys_(std::move(whys)) {}

  // Call this in place of the function of nested_calls.h.
  void CountNestedCallsOnce();
  // Call this next. The rows that it adds have a count of 0, and no weight but wall time.
  void AddRows(const FrameNumbers& numbers);

 private:
  // A row's time without that of the probed calls inside it.
  struct OwnTimes {
    uint64_t running_ns = 0;
    uint64_t runnable_ns = 0;
    uint64_t unknown_ns = 0;
  };

  Profile::Row RowBelow(size_t row, const Stack* stack, std::string_view leaf,
                        const FrameNumbers& numbers) const;
  void AddRow(Profile::Row row, uint64_t ns);
  void AddWaits(const FrameNumbers& numbers);
  void AddSamples(const FrameNumbers& numbers);

  Profile& profile_;
  const size_t weight_;
  const std::vector<Why> whys_;
  std::vector<OwnTimes> own_;
};

}  // namespace pmud
