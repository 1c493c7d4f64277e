#include "daemon/session/unwinder_setup.h"

#include <set>
#include <utility>

#include "common/text.h"

namespace pmud {
namespace {

Task<Result<std::unique_ptr<MappingTracker>>> TrackMappings(const Instrumentation& instrumentation,
                                                            Workers& workers) {
  std::vector<pid_t> pids;
  for (const TargetProcess& target : instrumentation.targets) pids.push_back(target.pid);
  Result<std::unique_ptr<MappingTracker>> mappings;
  const std::function<void()> start = [&] {
    mappings = MappingTracker::Start(pids, instrumentation.settings.follow,
                                     instrumentation.settings.explains_calls);
  };
  co_await workers.RunInTurn(start);
  co_return mappings;
}

Task<> PreloadProbedFiles(const TracePlan& plan, Unwinder& unwinder) {
  std::set<std::shared_ptr<CodeFile>> files;
  for (size_t i = 0; i < plan.probes.size(); ++i) {
    const PlannedProbe& probe = plan.probes[i];
    const ProbeSite& site = plan.instrumentation.sites[i];
    // The stacks of a uprobe begin at its site, and those of a patch at the place that was named.
    const FrameTable::Site named{site.offset - site.action.moved_by, probe.is_inside, probe.view};
    unwinder.frames().NoteSite(i, *probe.file, site.offset, named);
    unwinder.frames().NoteSite(i, *probe.file, named.offset, named);
    const bool is_new = files.insert(probe.file).second;
    if (is_new) co_await unwinder.Preload(probe.file, /*with_debug_info=*/true);
  }
}

// The first expected file is the program. Every stack ends in it and in libc, so their names will
// be needed at once.
Task<> PreloadExpectedFiles(const TracePlan& plan, Unwinder& unwinder) {
  for (const std::shared_ptr<CodeFile>& file : plan.expected_files) {
    const bool is_in_every_stack =
        file == plan.expected_files.front() || BaseName(file->path()).starts_with("libc.so");
    co_await unwinder.Preload(file, /*with_debug_info=*/is_in_every_stack);
  }
}

}  // namespace

Task<Result<std::unique_ptr<Unwinder>>> SetUpUnwinder(const TracePlan& plan, Services& services) {
  PMUD_CO_ASSIGN(std::unique_ptr<MappingTracker> mappings,
                 co_await TrackMappings(plan.instrumentation, services.workers));
  const HitSettings& settings = plan.instrumentation.settings;
  auto unwinder = std::make_unique<Unwinder>(services.symbolizer, std::move(mappings),
                                             settings.max_stack, settings.takes_python);
  co_await PreloadProbedFiles(plan, *unwinder);
  co_await PreloadExpectedFiles(plan, *unwinder);
  co_await unwinder->LookForNewPythons();
  co_return unwinder;
}

}  // namespace pmud
