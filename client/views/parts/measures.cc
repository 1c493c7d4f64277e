#include "client/views/parts/measures.h"

#include <algorithm>

namespace pmud {
namespace {

// "cpu-cycles:u" has the name "cycles" and the modifiers ":u".
struct EventParts {
  std::string name;
  std::string modifiers;
};

EventParts SplitEvent(const std::string& event) {
  const size_t colon = std::min(event.find(':'), event.size());
  std::string name = event.substr(0, colon);
  if (name == "cpu-cycles") name = "cycles";
  if (name == "branch-instructions") name = "branches";
  return {name, event.substr(colon)};
}

// Returns the ratio of two events, without its indexes, if it is a well-known one.
std::optional<Ratio> WellKnownRatio(const std::string& numerator, const std::string& denominator) {
  constexpr std::string_view kMisses = "-misses";
  if (numerator == "instructions" && denominator == "cycles")
    return Ratio{.name = "ipc", .is_percentage = false};
  if (!numerator.ends_with(kMisses)) return std::nullopt;
  // The misses go with "dTLB-loads", "branches" or "cache-references".
  const std::string kind = numerator.substr(0, numerator.size() - kMisses.size());
  for (const char* ending : {"s", "es", "-references"}) {
    if (denominator == kind + ending) return Ratio{.name = kind + "-miss-rate"};
  }
  return std::nullopt;
}

uint64_t CostInCounter(const pb::Cost& cost, int counter) {
  return counter < cost.counters_size() ? cost.counters(counter) : 0;
}

void AddCountsOfHooks(const pb::HookCosts& costs, uint64_t hooks, uint64_t calls,
                      const CounterValues& counters, int counter_count, ProbeOverhead& overhead) {
  const uint64_t own_hooks = std::min(calls, hooks);
  counter_count = std::min({counter_count, costs.own_counts_size(), costs.further_counts_size()});
  for (int i = 0; i < counter_count; ++i) {
    const uint64_t added =
        own_hooks * costs.own_counts(i) + (hooks - own_hooks) * costs.further_counts(i);
    if (counters[i]) overhead.counters[i] = static_cast<int64_t>(std::min(added, *counters[i]));
  }
}

}  // namespace

std::optional<ProbeOverhead> OverheadOf(const pb::Header& header, const Call& call,
                                        const CounterValues& counters, uint64_t calls) {
  const pb::Returns& costs = header.returns();
  const std::optional<uint64_t> ns = OverheadNs(header, call, calls);
  if (!ns) return std::nullopt;
  ProbeOverhead overhead{.ns = *ns};
  if (call.hooks > 0) {
    AddCountsOfHooks(costs.hooks(), call.hooks, calls, counters, header.counters_size(), overhead);
    return overhead;
  }
  const int counters_with_costs = std::min(
      {header.counters_size(), costs.trap().counters_size(), costs.step().counters_size()});
  for (int i = 0; i < counters_with_costs; ++i) {
    if (!counters[i]) continue;
    const uint64_t added =
        call.traps * CostInCounter(costs.trap(), i) + call.steps * CostInCounter(costs.step(), i);
    const uint64_t missed = call.traps * CostInCounter(costs.missed_by_trap(), i) +
                            calls * CostInCounter(costs.missed_by_call(), i);
    // This is added - missed, but no more than the counter's own value.
    overhead.counters[i] = static_cast<int64_t>(std::min(added, *counters[i] + missed) - missed);
  }
  return overhead;
}

std::optional<double> Ratio::Of(const CounterValues& counters) const {
  if (!counters[numerator] || counters[denominator].value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*counters[numerator]) / static_cast<double>(*counters[denominator]);
}

std::vector<Ratio> RatiosOf(const pb::Header& header) {
  std::vector<Ratio> ratios;
  for (int numerator = 0; numerator < header.counters_size(); ++numerator) {
    for (int denominator = 0; denominator < header.counters_size(); ++denominator) {
      const EventParts above = SplitEvent(header.counters(numerator));
      const EventParts below = SplitEvent(header.counters(denominator));
      if (above.modifiers != below.modifiers) continue;
      const std::optional<Ratio> ratio = WellKnownRatio(above.name, below.name);
      if (!ratio) continue;
      ratios.push_back(
          {ratio->name + above.modifiers, ratio->is_percentage, numerator, denominator});
    }
  }
  return ratios;
}

}  // namespace pmud
