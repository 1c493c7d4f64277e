#include "daemon/engine/uprobe/feature_checks.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "abi/arch.h"
#include "common/limits.h"
#include "common/quantities.h"
#include "daemon/bpf/fallback.h"
#include "daemon/engine/uprobe/calibration.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/stacks/mappings/mapping_tracker.h"

namespace pmud {
namespace {

// Notes what the last hit came with.
struct HitWitness final : EventSink {
  Next OnHit(const Hit& hit) override {
    const StackCopy* copy = hit.stack.copy;
    has_hit = true;
    has_stack = copy != nullptr && copy->LoadWord(copy->registers()[PMUD_REG_SP]);
    has_all_counts = std::ranges::count(hit.counts, PMUD_UNKNOWN_COUNT) == 0;
    return Next::kKeepReading;
  }

  Next OnStackDefinition(const HitHeader& /*header*/, const HitStack& /*stack*/) override {
    return Next::kKeepReading;
  }

  bool has_hit = false;
  bool has_stack = false;
  bool has_all_counts = false;
};

struct HitTrial {
  std::vector<std::string> counters;
  bool takes_stack = false;
  std::string success;
};

// Takes one hit, and returns the text for success if all of it arrived.
Result<std::string> TryHit(const HitTrial& trial, SelfTraceOptions options) {
  Instrumentation plan;
  for (const std::string& name : trial.counters) {
    PMUD_ASSIGN(CounterEvent counter, ParseCounterEvent(name));
    plan.counters.push_back(std::move(counter));
  }
  if (trial.takes_stack) {
    plan.settings.max_stack = kDefaultMaxStack;
    plan.settings.takes_python = true;
    PMUD_TRY(MappingTracker::Start({getpid()}, /*follow=*/false, /*has_strangers=*/false));
  }

  PMUD_ASSIGN(SelfTrace trace, SelfTrace::Start(std::move(plan), options));
  SelfTrace::Call(SelfTrace::kEmulated);
  HitWitness witness;
  trace.tracer().ring().Drain(witness);
  if (!witness.has_hit || !witness.has_all_counts || witness.has_stack != trial.takes_stack) {
    return Fail(
        "a trial hit did not arrive whole. Check for a security module or lockdown in dmesg.");
  }
  return trial.success;
}

Result<std::string> TryUprobeMulti(SelfTraceOptions options) {
  if (options.may_use_uprobe_multi && HasUprobeMulti())
    return std::string("thousands of probes attach and detach in milliseconds");
  const char* remedy =
      HasUprobeMulti() ? "Start pmud without --no-uprobe-multi." : "Use Linux 6.10 or later.";
  return Fail("each probe takes about 100 ms to remove, in the background. {}", remedy);
}

Result<std::string> TrySoftwareCounters(SelfTraceOptions options) {
  return TryHit(
      {.counters = {"task-clock", "page-faults"}, .success = "read task-clock and page-faults"},
      options);
}

Result<std::string> TryHardwareCounters(SelfTraceOptions options) {
  if (!HasHardwareCounters())
    return Fail("this machine has no PMU. In a virtual machine, turn on its virtual PMU.");
  return TryHit({.counters = {"cycles", "instructions"}, .success = "read cycles and instructions"},
                options);
}

Result<std::string> TryWholeCalls(SelfTraceOptions options) {
  PMUD_ASSIGN(const Overhead overhead, MeasureOverhead({}, options));
  return fmt::format("paired a call; the probes add {} to its duration",
                     FormatDuration(overhead.trap.ns));
}

Result<std::string> TryStacks(SelfTraceOptions options) {
  return TryHit({.takes_stack = true, .success = "copied a stack, and can follow mappings"},
                options);
}

}  // namespace

std::vector<FeatureCheck> CheckUprobeFeatures(const DaemonOptions& daemon_options) {
  const SelfTraceOptions options{.may_use_uprobe_multi = daemon_options.use_uprobe_multi};
  std::vector<FeatureCheck> checks;
  checks.push_back({"probes", TryHit({.success = "a trial probe fired"}, options)});
  if (!checks.back().outcome.ok()) return checks;
  checks.push_back({"BPF features", DescribeBpfFeatures(), /*is_optional=*/true});
  checks.push_back({"uprobe_multi", TryUprobeMulti(options), /*is_optional=*/true});
  checks.push_back({"software counters", TrySoftwareCounters(options)});
  checks.push_back({"hardware counters", TryHardwareCounters(options), /*is_optional=*/true});
  checks.push_back({"whole calls", TryWholeCalls(options)});
  checks.push_back({"stacks", TryStacks(options)});
  return checks;
}

}  // namespace pmud
