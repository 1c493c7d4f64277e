#include "daemon/engine/builtin/builtin_engines.h"

#include "daemon/engine/uprobe/feature_checks.h"
#include "daemon/engine/uprobe/probe_costs.h"
#include "daemon/engine/uprobe/uprobe_engine.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {
namespace {

// Blocks. Uprobes can probe nearly anything, so they belong at the end of the list.
Result<EngineSet> LoadEngines(const EngineContext& context) {
  const Instrumentation& instrumentation = context.plan.instrumentation;
  PendingRing ring = CreateRingInBackground(instrumentation.settings.buffer_bytes);
  PMUD_ASSIGN(const std::shared_ptr<BpfThreadMonitor> threads,
              BpfThreadMonitor::Load(instrumentation, BpfObject::Use::kTrace));

  EngineSet set{.threads = threads};
  PMUD_ASSIGN(std::unique_ptr<Engine> uprobes, LoadUprobeEngine(context, threads, std::move(ring)));
  set.engines.push_back(std::move(uprobes));
  return set;
}

class BuiltinEngines final : public EngineFactory {
 public:
  Task<Result<EngineSet>> Create(EngineContext context) override {
    Result<EngineSet> set;
    const std::function<void()> load = [&] { set = LoadEngines(context); };
    // The kernel's verifier keeps a CPU busy.
    co_await context.services.workers.RunInTurn(load);
    co_return set;
  }

  Task<Result<pb::Returns>> MeasureProbeCost(const Instrumentation& instrumentation,
                                             Services& services) override {
    return uprobe_costs_.Measure(instrumentation, services);
  }

  std::vector<FeatureCheck> CheckFeatures(const DaemonOptions& options) const override {
    return CheckUprobeFeatures(options);
  }

 private:
  ProbeCosts uprobe_costs_;
};

}  // namespace

std::shared_ptr<EngineFactory> MakeBuiltinEngines() { return std::make_shared<BuiltinEngines>(); }

}  // namespace pmud
