#include "client/views/parts/measures.h"

#include <algorithm>

namespace pmud {
namespace {

// Without aliases, and apart from its modifiers.
std::pair<std::string, std::string> Parts(const std::string& event) {
  const size_t colon = std::min(event.find(':'), event.size());
  std::string name = event.substr(0, colon);
  if (name == "cpu-cycles") name = "cycles";
  if (name == "branch-instructions") name = "branches";
  return {name, event.substr(colon)};
}

std::optional<Ratio> RatioOf(const std::string& over, const std::string& under) {
  constexpr std::string_view kMisses = "-misses";
  if (over == "instructions" && under == "cycles") return Ratio{"ipc", false};
  if (!over.ends_with(kMisses)) return std::nullopt;
  const std::string kind = over.substr(0, over.size() - kMisses.size());
  if (under != kind + 's' && under != kind + "es" && under != kind + "-references")
    return std::nullopt;
  return Ratio{kind + "-miss-rate"};
}

}  // namespace

std::optional<ProbeShare> OverheadOf(const pb::Header& header, const Call& call,
                                     const CounterValues& counters, uint64_t calls) {
  const pb::Returns& costs = header.returns();
  const std::optional<uint64_t> ns = OverheadNs(header, call);
  if (!ns) return std::nullopt;
  ProbeShare overhead{*ns};
  for (int i = 0; i < std::min({header.counters_size(), costs.trap().counters_size(),
                                costs.step().counters_size()});
       ++i) {
    if (!counters[i]) continue;
    const auto of = [i](const pb::Cost& cost) {
      return i < cost.counters_size() ? cost.counters(i) : 0;
    };
    const uint64_t added = call.traps * of(costs.trap()) + call.steps * of(costs.step());
    const uint64_t missed =
        call.traps * of(costs.missed_by_trap()) + calls * of(costs.missed_by_call());
    overhead.counters[i] = static_cast<int64_t>(std::min(added, *counters[i] + missed) - missed);
  }
  return overhead;
}

std::optional<double> Ratio::Of(const CounterValues& counters) const {
  if (!counters[over] || counters[under].value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*counters[over]) / static_cast<double>(*counters[under]);
}

std::vector<Ratio> RatiosOf(const pb::Header& header) {
  std::vector<Ratio> ratios;
  for (int over = 0; over < header.counters_size(); ++over) {
    for (int under = 0; under < header.counters_size(); ++under) {
      const auto [over_name, over_modes] = Parts(header.counters(over));
      const auto [under_name, under_modes] = Parts(header.counters(under));
      const std::optional<Ratio> ratio =
          over_modes == under_modes ? RatioOf(over_name, under_name) : std::nullopt;
      if (ratio) ratios.push_back({ratio->name + over_modes, ratio->is_share, over, under});
    }
  }
  return ratios;
}

}  // namespace pmud
