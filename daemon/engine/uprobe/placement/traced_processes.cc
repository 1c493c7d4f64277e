#include "daemon/engine/uprobe/placement/traced_processes.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/os/process.h"

namespace pmud {
namespace {

constexpr uint64_t kLookEveryNs = 500 * kNsPerMs;
constexpr int kMaxFailedChecks = 10;

bool IsTarget(pmud_role role) {
  return role == PMUD_ROLE_TARGET || role == PMUD_ROLE_TARGET_FROM_EXEC;
}

}  // namespace

uint64_t TracedProcesses::News() const {
  pmud_state& state = programs_.state();
  return std::atomic_ref(state.followed_children) + std::atomic_ref(state.privileged_execs);
}

bool TracedProcesses::MayHaveChanged() const {
  return News() != news_seen_ || std::atomic_ref(programs_.state().pid_filter_broke) != 0 ||
         NowNs() > next_look_ns_ || !failed_checks_.empty();
}

void TracedProcesses::FindTargets() {
  std::erase_if(dismissed_, HasExited);
  for (const pid_t pid : ListProcesses()) {
    if (programs_.RoleOf(pid) == PMUD_ROLE_NONE && !dismissed_.contains(pid) &&
        options_.rights.MayTrace(pid).ok() && programs_.SetRole(pid, PMUD_ROLE_TARGET).ok() &&
        next_look_ns_ != 0) {
      ++found_late_;
    }
  }
}

TracedProcesses::Changes TracedProcesses::Update() {
  news_seen_ = News();
  Changes changes{.has_moved =
                      std::atomic_ref(programs_.state().pid_filter_broke).exchange(0) != 0};
  if (NowNs() > next_look_ns_) {
    if (options_.finds_targets()) FindTargets();
    next_look_ns_ = NowNs() + kLookEveryNs;
  }
  std::erase_if(members_, [&](const auto& entry) {
    const bool has_left =
        !IsTarget(programs_.RoleOf(entry.first)) || IsReadable(entry.second.pidfd.get());
    if (has_left) changes.left.insert(entry.first);
    return has_left;
  });
  for (auto& [pid, member] : members_) {
    if (!changes.has_moved && (member.task == pid || IsLiveThread(pid, member.task))) continue;
    changes.has_moved = true;
    member.task = LiveThreadOf(pid);
  }
  const std::map<pid_t, int> failed_before = std::exchange(failed_checks_, {});
  // In this order, since an exec turns the first into the second.
  for (const pmud_role role : {PMUD_ROLE_TARGET_FROM_EXEC, PMUD_ROLE_TARGET}) {
    for (const pid_t pid : programs_.ProcessesWith(role)) {
      if (members_.contains(pid)) continue;
      Result<Fd> pidfd = OpenPidfd(pid);
      const pid_t task = LiveThreadOf(pid);
      if (!pidfd.ok() || !options_.rights.MayGoOnTracing(task)) {
        // The check also fails if that thread has just exited, as at an exec by another.
        const int failures = 1 + (failed_before.contains(pid) ? failed_before.at(pid) : 0);
        if (failures < kMaxFailedChecks && !HasExited(pid)) {
          failed_checks_[pid] = failures;
        } else {
          (void)programs_.SetRole(pid, PMUD_ROLE_NONE);  // removing cannot fail
        }
        continue;
      }
      members_[pid] = {*std::move(pidfd), task};
      changes.joined.push_back({pid, task});
    }
  }
  return changes;
}

std::set<pid_t> TracedProcesses::Confirm(const std::vector<AttachPoint>& seats) {
  std::set<pid_t> failed;
  for (const auto& [pid, task] : seats) {
    const auto member = members_.find(pid);
    if (member == members_.end() || !options_.rights.MayGoOnTracing(LiveThreadOf(pid)) ||
        !IsTarget(programs_.RoleOf(pid)) || IsReadable(member->second.pidfd.get()) ||
        (task != pid && !IsLiveThread(pid, task))) {
      failed.insert(pid);
      // If it is still a target, it joins again.
      members_.erase(pid);
      next_look_ns_ = 1;
    }
  }
  return failed;
}

void TracedProcesses::Dismiss(pid_t pid) {
  members_.erase(pid);
  if (options_.finds_targets()) dismissed_.insert(pid);
  (void)programs_.SetRole(pid, PMUD_ROLE_NONE);  // removing cannot fail
}

std::vector<TracedProcesses::AttachPoint> TracedProcesses::seats() const {
  std::vector<AttachPoint> seats;
  seats.reserve(members_.size());
  for (const auto& [pid, member] : members_) seats.push_back({pid, member.task});
  return seats;
}

}  // namespace pmud
