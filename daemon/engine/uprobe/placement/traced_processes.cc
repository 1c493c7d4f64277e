#include "daemon/engine/uprobe/placement/traced_processes.h"

#include <atomic>
#include <utility>

#include "common/clock.h"
#include "common/os/process.h"

namespace pmud {
namespace {

constexpr uint64_t kSearchIntervalNs = 500 * kNsPerMs;
constexpr int kMaxFailedChecks = 10;

// A process's main thread is taken to be alive: the kernel reports it if that exits early.
bool HasLiveThread(const AttachPoint& point) {
  return point.thread == point.pid || IsLiveThread(point.pid, point.thread);
}

}  // namespace

uint64_t TracedProcesses::CountRoleChanges() const {
  pmud_state& state = threads_.object().state();
  return std::atomic_ref(state.followed_children) + std::atomic_ref(state.privileged_execs);
}

bool TracedProcesses::MayHaveChanged() const {
  const bool has_thread_exited = std::atomic_ref(threads_.object().state().pid_filter_broke) != 0;
  return CountRoleChanges() != role_changes_seen_ || has_thread_exited ||
         NowNs() > next_search_ns_ || !failed_checks_.empty();
}

TracedProcesses::Changes TracedProcesses::Update() {
  role_changes_seen_ = CountRoleChanges();
  const uint64_t broken = std::atomic_ref(threads_.object().state().pid_filter_broke).exchange(0);
  if (NowNs() > next_search_ns_) {
    if (plan_.finds_targets()) threads_.FindTargets();
    next_search_ns_ = NowNs() + kSearchIntervalNs;
  }
  Changes changes;
  changes.left = RemoveFormerTargets();
  changes.must_move = ReplaceExitedThreads(/*replaces_all=*/broken != 0);
  changes.joined = AddNewTargets();
  return changes;
}

bool TracedProcesses::IsStillTarget(pid_t pid, const Process& process) const {
  const pmud_role role = threads_.RoleOf(pid);
  if (role != PMUD_ROLE_TARGET && role != PMUD_ROLE_TARGET_FROM_EXEC) return false;
  const bool has_exited = IsReadable(process.pidfd.get());
  return !has_exited;
}

std::set<pid_t> TracedProcesses::RemoveFormerTargets() {
  std::set<pid_t> left;
  for (const auto& [pid, process] : processes_) {
    if (!IsStillTarget(pid, process)) left.insert(pid);
  }
  for (const pid_t pid : left) processes_.erase(pid);
  return left;
}

// Returns whether the probes must be placed again. The kernel does not say whose main thread has
// exited, so after such a report every process has its thread chosen anew.
bool TracedProcesses::ReplaceExitedThreads(bool replaces_all) {
  bool must_move = replaces_all;
  for (auto& [pid, process] : processes_) {
    if (!must_move && HasLiveThread({pid, process.thread})) continue;
    must_move = true;
    process.thread = LiveThreadOf(pid);
  }
  return must_move;
}

std::vector<AttachPoint> TracedProcesses::AddNewTargets() {
  std::vector<AttachPoint> joined;
  std::map<pid_t, int> failed_before = std::exchange(failed_checks_, {});
  // An exec turns the first role into the second, so in this order no process is missed.
  for (const pmud_role role : {PMUD_ROLE_TARGET_FROM_EXEC, PMUD_ROLE_TARGET}) {
    for (const pid_t pid : threads_.ProcessesWith(role)) {
      if (processes_.contains(pid)) continue;
      Result<Fd> pidfd = OpenPidfd(pid);
      const pid_t thread = LiveThreadOf(pid);
      if (pidfd.ok() && plan_.rights.MayGoOnTracing(thread)) {
        processes_[pid] = {*std::move(pidfd), thread};
        joined.push_back({pid, thread});
        continue;
      }
      // The check also fails if that thread has just exited, as it does when another one calls
      // exec. So it is repeated a few times.
      const int failures = failed_before[pid] + 1;
      if (failures < kMaxFailedChecks && !HasExited(pid)) {
        failed_checks_[pid] = failures;
      } else {
        threads_.ClearRole(pid);
      }
    }
  }
  return joined;
}

bool TracedProcesses::IsStillValid(const AttachPoint& point) const {
  const auto found = processes_.find(point.pid);
  if (found == processes_.end()) return false;
  // The rights are checked first. If the pidfd then shows no exit, that was still the same process.
  if (!plan_.rights.MayGoOnTracing(LiveThreadOf(point.pid))) return false;
  return IsStillTarget(point.pid, found->second) && HasLiveThread(point);
}

std::set<pid_t> TracedProcesses::Confirm(const std::vector<AttachPoint>& points) {
  std::set<pid_t> failed;
  for (const AttachPoint& point : points) {
    if (IsStillValid(point)) continue;
    failed.insert(point.pid);
    // If it is still a target, it joins again at the next update, which is now due.
    processes_.erase(point.pid);
    next_search_ns_ = 0;
  }
  return failed;
}

void TracedProcesses::GiveUpOn(pid_t pid) {
  processes_.erase(pid);
  threads_.GiveUpOn(pid);
}

std::vector<AttachPoint> TracedProcesses::AttachPoints() const {
  std::vector<AttachPoint> points;
  points.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) points.push_back({pid, process.thread});
  return points;
}

}  // namespace pmud
