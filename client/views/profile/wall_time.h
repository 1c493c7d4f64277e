// Makes the weight "wall", which draws running and waiting in one profile.
//
// A row's own running time is shared among the stacks at which it was sampled. A wait goes to its
// own stack, below a frame such as "[lock]". Time without a CPU stays at the call's stack, below
// "[runnable]". So the weight adds up to the same as "time" does.
#pragma once

#include <functional>
#include <span>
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

// There is a Why for each row. The first is called in place of CountNestedCallsOnce. The second
// then adds rows whose count is 0, and which have no weight but this one.
class WallTime {
 public:
  WallTime(Profile& profile, size_t weight, std::vector<Why> whys)
      : profile_(profile), weight_(weight), whys_(std::move(whys)) {}

  void CountNestedCallsOnce();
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
