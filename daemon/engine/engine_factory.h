// Makes the engines for each session, so that no session has to know which engines exist. The
// daemon has one factory, in DaemonState::engines. A test can put its own there.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/state/services.h"
#include "daemon/threads/thread_monitor.h"

namespace pmud {

class SchedulerWatch;

// What an engine is built from. It stays valid for as long as the session calls the engine.
struct EngineContext {
  const TracePlan& plan;
  Services& services;
  EngineHost& host;
};

struct EngineSet {
  // The engines share this, so they agree on which processes are targets.
  std::shared_ptr<ThreadMonitor> threads;
  // Probes are offered to them in this order.
  std::vector<std::unique_ptr<Engine>> engines;
  // In a trace of whole calls, what their probes add to a call's duration and to its counters.
  pb::Returns costs;
  // It is null unless the trace explains its calls. See daemon/why/scheduler_watch.h.
  std::shared_ptr<SchedulerWatch> scheduler;
};

// One line of `pmuclient doctor`.
struct FeatureCheck {
  std::string feature;
  // What was seen to work, or why it does not.
  Result<std::string> outcome;
  // Without an optional feature pmud is limited, but not broken.
  bool is_optional = false;
};

class EngineFactory {
 public:
  virtual ~EngineFactory() = default;

  // No probe reports anything yet.
  virtual Task<Result<EngineSet>> Create(EngineContext context) = 0;

  // Says in the plan's explanations which engine each probe would get, and returns what a hit
  // costs.
  virtual Task<pb::Returns> Explain(TracePlan& plan, Services& services) = 0;

  // Blocks. Takes off the patches that a killed pmud has left in a process, and returns how many.
  virtual Result<uint64_t> Clean(pid_t pid) const = 0;

  // Tries each feature of the engines on the daemon itself. It blocks, so call it on a worker.
  virtual std::vector<FeatureCheck> CheckFeatures(const DaemonOptions& options) const = 0;
};

}  // namespace pmud
