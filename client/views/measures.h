// What can be worked out from a sample's counts: the probes' own share, and ratios such as IPC.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/trace/model.h"

namespace pmud {

// The estimated share of the probes in a call, or in calls that were added up. It is never more
// than what was measured.
struct Overhead {
  uint64_t ns = 0;
  CounterValues counters;
};
std::optional<Overhead> OverheadOf(const pb::Header& header, const Call& call,
                                   const CounterValues& counters);

// One counter over another.
struct Ratio {
  std::string name;
  bool is_share = true;
  int over = 0;
  int under = 0;

  std::optional<double> Of(const CounterValues& counters) const;
};
// Those whose events the trace has.
std::vector<Ratio> RatiosOf(const pb::Header& header);

}  // namespace pmud
