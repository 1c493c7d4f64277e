// Tells when a trace has nothing left to trace, because its processes or containers have ended.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/plan/trace_plan.h"
#include "daemon/threads/thread_monitor.h"

namespace pmud {

class TargetWatch {
 public:
  // Both must outlive it.
  TargetWatch(const TracePlan& plan, const ThreadMonitor& threads);

  // This is never true for a trace of every process, or of a plain cgroup.
  bool AreAllGone();
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  bool AreProcessesGone();
  bool AreContainersGone();

  const TracePlan& plan_;
  const ThreadMonitor& threads_;
  std::vector<const TargetContainer*> running_containers_;
  uint64_t next_container_check_ns_ = 0;
  // When all the processes that the user named were first seen to have exited.
  std::optional<uint64_t> exited_ns_;
  bool told_of_orphans_ = false;
  std::vector<std::string> notices_;
};

}  // namespace pmud
