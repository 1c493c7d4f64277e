// The traces of different hosts are lined up by their wall clocks. Those usually agree more closely
// than can be measured through the API server. So a node's clock is corrected only if it is
// certainly wrong.
#pragma once

#include <cstdint>
#include <vector>

namespace pmud {

// How far a node's wall clock is ahead of this machine's.
struct ClockReading {
  int64_t ahead_ns = 0;
  // It may be wrong by so much, which is half the time that the question and its answer took.
  int64_t error_ns = 0;
};

// Returns how far each node's clock is ahead of the others, or 0 if it may be right. The right time
// is the median of all clocks, this machine's included.
std::vector<int64_t> ClockErrors(const std::vector<ClockReading>& readings);

}  // namespace pmud
