// Figures that views derive from what was measured: the probes' overhead, and ratios such as IPC.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "trace/model.h"

namespace pmud {

// An estimate of how much the probes themselves added to a call, or to a total of calls. It is the
// number of traps, single-steps and hooks times their measured cost, but never more than the call's
// own figures. It can be negative for instructions, because a counter misses the ones that the
// kernel runs on the program's behalf.
struct ProbeOverhead {
  uint64_t ns = 0;
  std::array<std::optional<int64_t>, kMaxCounters> counters;
};

// These two return nothing if the call did not return, or if the trace has no measured costs.
std::optional<ProbeOverhead> OverheadOf(const pb::Header& header, const Call& call,
                                        const CounterValues& counters, uint64_t calls = 1);

inline std::optional<uint64_t> OverheadNs(const pb::Header& header, const Call& call,
                                          uint64_t calls = 1) {
  const pb::Returns& costs = header.returns();
  const bool has_costs = call.hooks > 0 ? costs.has_hooks() : costs.has_trap();
  if (!has_costs || !call.has_returned()) return std::nullopt;
  const uint64_t own_hooks = std::min(calls, call.hooks);
  const uint64_t hooks_ns =
      own_hooks * costs.hooks().own_ns() + (call.hooks - own_hooks) * costs.hooks().further_ns();
  const uint64_t uprobes_ns = call.traps * costs.trap().ns() + call.steps * costs.step().ns();
  return std::min(hooks_ns + uprobes_ns, call.duration_ns);
}

// Whether the event counts nanoseconds.
inline bool IsClock(std::string_view event) {
  return event.find("-clock") != std::string_view::npos;
}

// The quotient of two of a trace's counters.
struct Ratio {
  std::string name;
  bool is_percentage = true;
  // These two are indexes into the header's counters.
  int numerator = 0;
  int denominator = 0;

  std::optional<double> Of(const CounterValues& counters) const;
};

// Lists the well-known ratios for which the trace has both counters.
std::vector<Ratio> RatiosOf(const pb::Header& header);

}  // namespace pmud
