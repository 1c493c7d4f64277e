#include "daemon/engine/builtin/builtin_engines.h"

#include <unistd.h>

#include "daemon/engine/builtin/hook_costs.h"
#include "daemon/engine/float_notice.h"
#include "daemon/engine/patch/patching.h"
#include "daemon/engine/uprobe/feature_checks.h"
#include "daemon/engine/uprobe/gate/uprobe_gate.h"
#include "daemon/engine/uprobe/probe_costs.h"
#include "daemon/engine/uprobe/uprobe_engine.h"
#include "daemon/threads/bpf/bpf_thread_monitor.h"
#include "daemon/why/bpf/bpf_scheduler_watch.h"

namespace pmud {
namespace {

using Monitor = std::shared_ptr<BpfThreadMonitor>;
// The session's first monitor, once there is one.
using FirstMonitor = std::shared_ptr<std::weak_ptr<BpfThreadMonitor>>;

// Blocks. Uprobes can probe nearly anything, so they belong at the end of the list. `threads` is
// null unless a monitor has been loaded for the whole of the same plan.
Result<> LoadUprobesAndMonitor(const EngineContext& context, const Instrumentation& instrumentation,
                               std::shared_ptr<CodeClaims> claims, Monitor threads,
                               EngineSet& set) {
  PendingRing ring = CreateRingInBackground(instrumentation.settings.buffer_bytes);
  if (!threads) {
    PMUD_ASSIGN(threads, BpfThreadMonitor::Load(instrumentation, BpfObject::Use::kTrace));
  }
  set.threads = threads;
  PMUD_ASSIGN(
      std::unique_ptr<Engine> uprobes,
      LoadUprobeEngine(context, instrumentation, threads, std::move(ring), std::move(claims)));
  set.engines.push_back(std::move(uprobes));
  return Ok{};
}

// The gate reads the monitor's counts. Any uprobes share those, so a thread has one set of them.
Task<Result<std::shared_ptr<Gate>>> LoadGateAndMonitor(EngineContext context,
                                                       Result<Monitor>* monitor) {
  const Instrumentation& plan = context.plan.instrumentation;
  const bool may_use_multi = context.services.daemon_state.options.use_uprobe_multi;
  Result<std::shared_ptr<Gate>> gate;
  const std::function<void()> load = [&] {
    PendingRing ring = CreateRingInBackground(GateRingBytes(plan));
    *monitor = BpfThreadMonitor::Load(plan, BpfObject::Use::kTrace);
    gate = monitor->ok() ? OpenUprobeGate(plan, **monitor, std::move(ring), may_use_multi)
                         : monitor->error();
  };
  co_await context.services.workers.RunInTurn(load);
  co_return gate;
}

// Without uprobes, the kernel need only follow the processes, and no calls.
Task<> LoadMonitorAlone(EngineContext context, Result<Monitor>& monitor) {
  const Instrumentation& whole = context.plan.instrumentation;
  const Instrumentation only_processes{.sites = {whole.sites.front()},
                                       .targets = whole.targets,
                                       .ignored = whole.ignored,
                                       .settings = {.follow = whole.settings.follow},
                                       .rights = whole.rights};
  const std::function<void()> load = [&] {
    monitor = BpfThreadMonitor::Load(only_processes, BpfObject::Use::kTrace);
  };
  co_await context.services.workers.RunInTurn(load);
}

// The engine gets a monitor of its own, because the two share their BPF maps.
Task<Result<std::unique_ptr<Engine>>> LoadUprobesLate(EngineContext context, FirstMonitor first,
                                                      std::shared_ptr<CodeClaims> claims) {
  Instrumentation instrumentation = context.plan.instrumentation;
  for (TargetProcess& target : instrumentation.targets) target.from_exec = false;
  EngineSet set;
  Result<> loaded;
  const std::function<void()> load = [&] {
    const Monitor earlier = first->lock();
    const Result<Monitor> threads = BpfThreadMonitor::Load(
        instrumentation, BpfObject::Use::kTrace,
        instrumentation.settings.explains_calls ? &earlier->object() : nullptr);
    loaded = threads.ok() ? LoadUprobesAndMonitor(context, instrumentation, claims, *threads, set)
                          : threads.error();
    if (loaded.ok()) loaded = set.threads->Attach();
    if (loaded.ok()) loaded = set.threads->StartCounting();
  };
  co_await context.services.workers.RunInTurn(load);
  PMUD_CO_TRY(std::move(loaded));
  co_return std::move(set.engines.front());
}

// If the patches need a gate, this sets `monitor` too.
Task<> Patch(EngineContext context, std::shared_ptr<RoomInbox> inbox, FirstMonitor first,
             PatchedPart& patched, Result<Monitor>& monitor) {
  Neighbours neighbours;
  neighbours.inbox = std::move(inbox);
  neighbours.load_uprobes = std::bind_front(LoadUprobesLate, context, std::move(first));
  neighbours.open_gate = std::bind_front(LoadGateAndMonitor, context, &monitor);
  patched = co_await PatchWhatCanBe(context, neighbours);
}

// `claims` is null if nothing is patched.
std::set<uint32_t> ProbesWithUprobes(const TracePlan& plan, CodeClaims* claims) {
  std::set<uint32_t> probes;
  for (uint32_t probe = 0; probe < plan.probes.size(); ++probe) {
    const ProbeSite& site = plan.instrumentation.sites[probe];
    if (claims == nullptr || (*claims)[site.file].uprobes.contains(site.offset))
      probes.insert(probe);
  }
  return probes;
}

void NoteUnknownCost(const Error& cause, EngineHost& host) {
  host.AddNotice(fmt::format("the probes' own share of a call is unknown: {}", cause.message));
}

class BuiltinEngines final : public EngineFactory {
 public:
  Task<Result<EngineSet>> Create(EngineContext context) override {
    const FirstMonitor first = std::make_shared<std::weak_ptr<BpfThreadMonitor>>();
    PMUD_CO_ASSIGN(EngineSet set, co_await CreateEngines(context, first));
    const Monitor threads = std::static_pointer_cast<BpfThreadMonitor>(set.threads);
    *first = threads;
    if (!context.plan.instrumentation.settings.explains_calls) co_return set;

    Result<std::shared_ptr<SchedulerWatch>> scheduler;
    const std::function<void()> load = [&] {
      scheduler = WatchScheduler(context.plan.instrumentation, threads);
      if (!scheduler.ok()) set.engines.clear();  // This blocks too.
    };
    co_await context.services.workers.RunInTurn(load);
    PMUD_CO_ASSIGN(set.scheduler, std::move(scheduler));
    co_return set;
  }

  Task<pb::Returns> Explain(TracePlan& plan, Services& services) override {
    pb::Returns costs;
    if (geteuid() == 0) {
      const Result<pb::Returns> measured =
          co_await uprobe_costs_.Measure(plan.instrumentation, services);
      if (measured.ok()) costs = *measured;
    }
    if (plan.header.engine() != pb::ENGINE_PATCH) co_return costs;
    co_await ExplainPatching(plan, services);
    const Result<pb::HookCosts> hooks = co_await hook_costs_.Measure({}, services);
    if (hooks.ok()) *costs.mutable_hooks() = *hooks;
    co_return costs;
  }

  Result<uint64_t> Clean(pid_t pid) const override { return RemoveLeftPatches(pid); }

  std::vector<FeatureCheck> CheckFeatures(const DaemonOptions& options) const override {
    std::vector<FeatureCheck> checks = CheckUprobeFeatures(options);
    checks.push_back({"--fast", CheckPatching(), /*is_optional=*/true});
    return checks;
  }

 private:
  Task<Result<EngineSet>> CreateEngines(EngineContext context, FirstMonitor first) {
    const pb::Header& header = context.plan.header;
    const bool times_calls = context.plan.instrumentation.settings.returns;
    PatchedPart patched;
    Result<Monitor> monitor;
    const auto inbox = std::make_shared<RoomInbox>();
    const bool needs_gate = NeedsGate(context.plan.instrumentation);
    if (header.engine() == pb::ENGINE_PATCH && needs_gate) {
      co_await Patch(context, inbox, first, patched, monitor);
    } else if (header.engine() == pb::ENGINE_PATCH) {
      // Most such traces need no more than this monitor, so it is loaded while they are planned.
      co_await RunTogether(LoadMonitorAlone(context, monitor),
                           Patch(context, inbox, first, patched, monitor));
    }
    const bool needs_uprobes = !patched.claims || patched.claims->has_uprobes() || !monitor.ok();
    if (needs_uprobes) {
      NoteUnreadableFloats(ProbesWithUprobes(context.plan, patched.claims.get()), context);
      co_await room_requests_.MakeRoomFor(context.plan.instrumentation, patched.claims.get(),
                                          context.services.daemon_state.executor);
    }
    if (patched.engine) room_requests_.Add(inbox);

    EngineSet set;
    if (patched.engine) set.engines.push_back(std::move(patched.engine));
    if (patched.claims && times_calls) co_await AddHookCosts(context, set.costs);
    if (!needs_uprobes) {
      set.threads = *monitor;
      co_return set;
    }
    const Monitor shared = needs_gate && monitor.ok() ? *monitor : nullptr;
    context.services.workers.RunLater([unused = std::move(monitor)] {});

    // The measurement comes first, because there may be too few hardware counters for both.
    if (times_calls) co_await AddUprobeCosts(context, set.costs);
    Result<> loaded;
    const std::function<void()> load = [&] {
      loaded =
          LoadUprobesAndMonitor(context, context.plan.instrumentation, patched.claims, shared, set);
      if (!loaded.ok()) set.engines.clear();  // This blocks too.
    };
    // The kernel's verifier keeps a CPU busy.
    co_await context.services.workers.RunInTurn(load);
    PMUD_CO_TRY(std::move(loaded));
    co_return set;
  }

  Task<> AddUprobeCosts(EngineContext context, pb::Returns& costs) {
    const Result<pb::Returns> measured =
        co_await uprobe_costs_.Measure(context.plan.instrumentation, context.services);
    if (measured.ok()) {
      costs.MergeFrom(*measured);
    } else {
      NoteUnknownCost(measured.error(), context.host);
    }
  }

  Task<> AddHookCosts(EngineContext context, pb::Returns& costs) {
    const Result<pb::HookCosts> measured =
        co_await hook_costs_.Measure(context.plan.instrumentation.counters, context.services);
    if (measured.ok()) {
      *costs.mutable_hooks() = *measured;
    } else {
      NoteUnknownCost(measured.error(), context.host);
    }
  }

  RoomRequests room_requests_;
  ProbeCosts uprobe_costs_;
  HookCosts hook_costs_;
};

}  // namespace

std::shared_ptr<EngineFactory> MakeBuiltinEngines() { return std::make_shared<BuiltinEngines>(); }

}  // namespace pmud
