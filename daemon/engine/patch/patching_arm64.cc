#include "daemon/engine/patch/patching.h"

namespace pmud {
namespace {

constexpr const char* kWrongProcessor = "pmud patches only x86-64 code";

}  // namespace

Task<PatchedPart> PatchWhatCanBe(EngineContext context, Neighbours /*neighbours*/) {
  context.host.AddNotice(fmt::format("--fast uses uprobes here: {}.", kWrongProcessor));
  co_return PatchedPart();
}

Task<> ExplainPatching(TracePlan& plan, Services& /*services*/) {
  for (pb::ExplainedProbe& probe : plan.explanations) {
    probe.set_engine(pb::ENGINE_UPROBE);
    probe.set_why_not_patched(kWrongProcessor);
  }
  co_return;
}

Result<uint64_t> RemoveLeftPatches(pid_t /*pid*/) { return uint64_t{0}; }

Result<pb::HookCosts> MeasureHookCosts(const std::vector<CounterEvent>& /*counters*/,
                                       Gate* /*gate*/) {
  return Error{kWrongProcessor};
}

Result<std::string> CheckPatching() { return Fail("it uses uprobes here: {}.", kWrongProcessor); }

}  // namespace pmud
