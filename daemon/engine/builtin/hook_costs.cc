#include "daemon/engine/builtin/hook_costs.h"

#include <unistd.h>

#include "daemon/engine/patch/patching.h"
#include "daemon/engine/uprobe/gate/uprobe_gate.h"

namespace pmud {
namespace {

// Blocks.
Result<pb::HookCosts> MeasureWithCounters(const std::vector<CounterEvent>& counters,
                                          Services& services) {
  const Instrumentation plan{
      .sites = {ProbeSite{}},
      .targets = {{getpid()}},
      .counters = counters,
      .settings = {.prefers_patches = true, .buffer_bytes = uint64_t{1} << 20}};
  PMUD_ASSIGN(const std::shared_ptr<BpfThreadMonitor> threads,
              BpfThreadMonitor::Load(plan, BpfObject::Use::kCalibration));
  PMUD_ASSIGN(std::shared_ptr<Gate> gate,
              OpenUprobeGate(plan, threads, CreateRingInBackground(GateRingBytes(plan)),
                             services.daemon_state.options.use_uprobe_multi));
  PMUD_TRY(threads->Attach());
  PMUD_TRY(threads->StartCounting());
  gate->StartCounting();
  Result<pb::HookCosts> costs = MeasureHookCosts(counters, gate.get());
  // The session that asked for this is about to open the same counters.
  threads->FreeCounters();
  services.workers.RunLater([gate = std::move(gate), threads] { threads->Detach(); });
  return costs;
}

}  // namespace

Task<Result<pb::HookCosts>> HookCosts::Measure(std::vector<CounterEvent> counters,
                                               Services& services) {
  constexpr size_t kMaxKept = 256;
  std::string key;
  for (const CounterEvent& counter : counters) key += ' ' + counter.name;
  if (measured_.contains(key)) co_return measured_.at(key);

  Result<pb::HookCosts> costs;
  const std::function<void()> measure = [&] {
    costs = counters.empty() ? MeasureHookCosts() : MeasureWithCounters(counters, services);
  };
  co_await services.workers.Run(measure);
  if (measured_.size() == kMaxKept) measured_.clear();
  if (costs.ok()) measured_[key] = *costs;
  co_return costs;
}

}  // namespace pmud
