#include "client/cluster/merging/node_clocks.h"

#include <algorithm>
#include <cstdlib>

#include "common/clock.h"

namespace pmud {

std::vector<int64_t> ClockErrors(const std::vector<ClockReading>& readings) {
  constexpr int64_t kToleranceNs = 50 * kNsPerMs;
  std::vector<ClockReading> all = readings;
  // A lone node has no other to disagree with.
  if (readings.size() != 1) all.emplace_back();
  std::ranges::sort(all, {}, &ClockReading::ahead_ns);
  // Of two in the middle, the one nearer to this machine's clock is taken.
  const ClockReading median =
      std::ranges::min(all[all.size() / 2], all[(all.size() - 1) / 2], {},
                       [](const ClockReading& reading) { return std::abs(reading.ahead_ns); });

  std::vector<int64_t> errors;
  for (const ClockReading& reading : readings) {
    const int64_t error_ns = reading.ahead_ns - median.ahead_ns;
    const bool is_wrong = std::abs(error_ns) > reading.error_ns + median.error_ns + kToleranceNs;
    errors.push_back(is_wrong ? error_ns : 0);
  }
  return errors;
}

}  // namespace pmud
