// What can be worked out from a sample's counts: the probes' own share, and ratios such as IPC.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/model.h"

namespace pmud {

// The estimated share of the probes in a call, or in calls that were added up. It is never more
// than what was measured. For instructions it may be negative, as a counter misses those that the
// kernel runs in the program's place.
struct ProbeShare {
  uint64_t ns = 0;
  std::array<std::optional<int64_t>, kMaxCounters> counters;
};
std::optional<ProbeShare> OverheadOf(const pb::Header& header, const Call& call,
                                     const CounterValues& counters, uint64_t calls = 1);

inline std::optional<uint64_t> OverheadNs(const pb::Header& header, const Call& call) {
  const pb::Returns& costs = header.returns();
  if (!costs.has_trap() || !call.has_returned()) return std::nullopt;
  return std::min(call.traps * costs.trap().ns() + call.steps * costs.step().ns(),
                  call.duration_ns);
}

// A total that lacks a part is unknown.
inline void AddTo(std::optional<uint64_t>& total, std::optional<uint64_t> more) {
  total = total && more ? std::optional(*total + *more) : std::nullopt;
}

// Whether the event counts nanoseconds.
inline bool IsClock(std::string_view event) {
  return event.find("-clock") != std::string_view::npos;
}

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
