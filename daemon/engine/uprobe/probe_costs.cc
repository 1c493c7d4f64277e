#include "daemon/engine/uprobe/probe_costs.h"

#include <utility>

#include "daemon/engine/uprobe/calibration.h"

namespace pmud {
namespace {

void FillCost(const Overhead::Cost& measured, pb::Cost& cost) {
  cost.set_ns(measured.ns);
  cost.mutable_counters()->Add(measured.counters.begin(), measured.counters.end());
}

pb::Returns ToReturns(const Overhead& overhead, const std::vector<CounterEvent>& counters,
                      bool with_uretprobes) {
  pb::Returns costs;
  FillCost(overhead.trap, *costs.mutable_trap());
  FillCost(overhead.single_step, *costs.mutable_step());
  // The measured function is two instructions, which are not overhead. A uretprobe sees both go by.
  // A probe on the exit sees only the first, and so misses the `ret` of every call.
  for (const CounterEvent& counter : counters) {
    const uint64_t per_instruction = counter.counts_user_instructions() ? 1 : 0;
    const uint64_t seen = with_uretprobes ? 2 : 1;
    const uint64_t unseen = 2 - seen;
    costs.mutable_missed_by_trap()->add_counters(seen * per_instruction);
    costs.mutable_missed_by_call()->add_counters(unseen * per_instruction);
  }
  return costs;
}

}  // namespace

Task<Result<pb::Returns>> ProbeCosts::Measure(const Instrumentation& plan, Services& services) {
  constexpr size_t kMaxKept = 256;
  const SelfTraceOptions options{
      .may_use_uprobe_multi = services.daemon_state.options.use_uprobe_multi,
      .with_uretprobes = plan.sites.front().action.has_uretprobe != 0};
  std::string key = options.with_uretprobes ? "uretprobes" : "exits";
  for (const CounterEvent& counter : plan.counters) key += ' ' + counter.name;
  if (measured_.contains(key)) co_return measured_.at(key);

  Result<Overhead> overhead;
  const std::function<void()> measure = [&] { overhead = MeasureOverhead(plan.counters, options); };
  co_await services.workers.Run(measure);
  if (!overhead.ok()) co_return overhead.error();
  services.workers.RunLater(std::move(overhead->clean_up));

  const pb::Returns costs = ToReturns(*overhead, plan.counters, options.with_uretprobes);
  if (measured_.size() == kMaxKept) measured_.clear();
  measured_[key] = costs;
  co_return costs;
}

}  // namespace pmud
