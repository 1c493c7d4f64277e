#include "daemon/session/target_watch.h"

#include <algorithm>

#include "common/clock.h"
#include "common/os/cgroups.h"
#include "common/text.h"

namespace pmud {

TargetWatch::TargetWatch(const TracePlan& plan, const ThreadMonitor& threads)
    : plan_(plan), threads_(threads) {
  for (const TargetContainer& container : plan.containers)
    running_containers_.push_back(&container);
}

bool TargetWatch::AreAllGone() {
  if (!plan_.pidfds.empty()) return AreProcessesGone();
  return !plan_.containers.empty() && AreContainersGone();
}

// With --follow the trace lasts as long as any descendant does, and says so if that may surprise.
bool TargetWatch::AreProcessesGone() {
  const auto has_exited = [](const Fd& pidfd) { return IsReadable(pidfd.get()); };
  if (!std::ranges::all_of(plan_.pidfds, has_exited)) return false;
  if (!plan_.instrumentation.settings.follow) return true;
  const size_t orphans = threads_.CountLiveTargets();
  if (orphans == 0) return true;

  if (!exited_ns_) exited_ns_ = NowNs();
  if (!told_of_orphans_ && NowNs() - *exited_ns_ > kNsPerSecond) {
    told_of_orphans_ = true;
    notices_.push_back(fmt::format("the target has exited; still following {}. Ctrl-C stops.",
                                   Counted(orphans, "descendant")));
  }
  return false;
}

// A container that is started again gets a new cgroup, which the trace does not cover. A pod keeps
// its own cgroup when its containers restart.
bool TargetWatch::AreContainersGone() {
  constexpr uint64_t kCheckPeriodNs = 50 * kNsPerMs;
  if (NowNs() < next_container_check_ns_) return false;
  next_container_check_ns_ = NowNs() + kCheckPeriodNs;
  std::erase_if(running_containers_, [this](const TargetContainer* container) {
    if (!IsCgroupRemoved(container->cgroup_folder.get())) return false;
    notices_.push_back(fmt::format("{} has stopped. If it is started again, that is not traced.",
                                   WholeName(container->name)));
    return true;
  });
  return running_containers_.empty();
}

}  // namespace pmud
