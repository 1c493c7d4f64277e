#include "daemon/threads/bpf/bpf_thread_monitor.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <utility>

#include "common/os/process.h"
#include "common/text.h"
#include "daemon/bpf/fallback.h"
#include "daemon/bpf/kernel_features.h"
#include "probe.skel.h"

namespace pmud {

BpfThreadMonitor::BpfThreadMonitor(const Instrumentation& plan, std::unique_ptr<BpfObject> object)
    : object_(std::move(object)),
      role_map_(bpf_map__fd(object_->skeleton().maps.roles)),
      targets_(plan.targets),
      ignored_(plan.ignored),
      rights_(plan.rights),
      finds_targets_(plan.finds_targets()),
      counters_are_optional_(plan.counters_are_optional),
      counters_(plan.counters, bpf_map__fd(object_->skeleton().maps.events)) {}

Result<std::shared_ptr<BpfThreadMonitor>> BpfThreadMonitor::Load(const Instrumentation& plan,
                                                                 BpfObject::Use use,
                                                                 const BpfObject* earlier) {
  PMUD_ASSIGN(std::unique_ptr<BpfObject> object, BpfObject::Load(plan, use, earlier));
  probe_bpf& skeleton = object->skeleton();
  PMUD_TRY(RunProgram(skeleton.progs.note_namespace));
  for (const uint64_t cgroup : plan.cgroups) {
    const uint8_t unused = 0;
    const int map = bpf_map__fd(skeleton.maps.target_cgroups);
    if (bpf_map_update_elem(map, &cgroup, &unused, BPF_ANY) != 0)
      return FailErrno("cannot note a cgroup to trace");
  }
  if (probe_bpf__attach(&skeleton) != 0)
    return FailErrno("cannot hook the scheduler's tracepoints");
  // This kprobe may fail to attach. More calls that were unwound are then reported as having been
  // under way when their thread exited.
  if (bpf_program__fd(skeleton.progs.before_exit) >= 0)
    skeleton.links.before_exit = bpf_program__attach(skeleton.progs.before_exit);
  return std::shared_ptr<BpfThreadMonitor>(new BpfThreadMonitor(plan, std::move(object)));
}

Result<> BpfThreadMonitor::Attach() {
  PMUD_TRY(OpenCounters(/*must_succeed=*/!counters_are_optional_));
  for (const pid_t pid : ignored_) Ignore(pid);
  for (const TargetProcess& target : targets_) {
    const pmud_role role = target.from_exec ? PMUD_ROLE_TARGET_FROM_EXEC : PMUD_ROLE_TARGET;
    PMUD_TRY(SetRoleIfAlive(target.pid, role));
  }
  if (object_->config().follow != 0) PMUD_TRY(AddDescendants());
  return Ok{};
}

// The kernel adds a process's new children from the moment that it has a role. A child that is born
// between a scan and that moment is found by the next scan.
Result<> BpfThreadMonitor::AddDescendants() {
  // After this many, a family that keeps forking is being followed by the kernel.
  constexpr int kMaxScans = 4;
  std::vector<pid_t> ancestors;
  for (const TargetProcess& target : targets_) {
    if (!target.from_exec) ancestors.push_back(target.pid);
  }
  if (ancestors.empty()) return Ok{};

  std::set<pid_t> seen(ignored_.begin(), ignored_.end());
  for (int scan = 0; scan < kMaxScans; ++scan) {
    bool found_more = false;
    for (const pid_t pid : ListDescendants(ancestors)) {
      const bool is_new = seen.insert(pid).second;
      if (!is_new || !rights_.MayTrace(pid).ok()) continue;
      PMUD_TRY(SetRoleIfAlive(pid, PMUD_ROLE_TARGET));
      found_more = true;
    }
    if (!found_more) break;
  }
  return Ok{};
}

void BpfThreadMonitor::FindTargets() {
  std::erase_if(given_up_, HasExited);
  for (const pid_t pid : ListProcesses()) {
    if (RoleOf(pid) != PMUD_ROLE_NONE || given_up_.contains(pid)) continue;
    if (!rights_.MayTrace(pid).ok()) continue;
    const Result<> added = SetRole(pid, PMUD_ROLE_TARGET);
    if (added.ok() && has_searched_) ++found_late_;
  }
  has_searched_ = true;
}

void BpfThreadMonitor::GiveUpOn(pid_t pid) {
  if (finds_targets_) given_up_.insert(pid);
  ClearRole(pid);
}

void BpfThreadMonitor::Ignore(pid_t pid) {
  if (std::ranges::count(targets_, pid, &TargetProcess::pid) > 0) return;
  // With no room in the table the process is traced, which is wasteful but not wrong.
  (void)SetRoleIfAlive(pid, PMUD_ROLE_IGNORED);
}

// Each thread caches its process's role until the epoch changes.
Result<> BpfThreadMonitor::SetRole(pid_t pid, pmud_role role) {
  const uint32_t value = role;
  if (bpf_map_update_elem(role_map_, &pid, &value, BPF_ANY) != 0)
    return FailErrno("cannot note process {}; a session holds {}", pid, PMUD_MAX_PROCESSES);
  ++std::atomic_ref(object_->state().roles_epoch);
  return Ok{};
}

void BpfThreadMonitor::ClearRole(pid_t pid) {
  bpf_map_delete_elem(role_map_, &pid);
  ++std::atomic_ref(object_->state().roles_epoch);
}

// The kernel clears a role when its process exits. If the exit came first, the role has to be
// cleared here, or the next process to get that pid would inherit it.
Result<> BpfThreadMonitor::SetRoleIfAlive(pid_t pid, pmud_role role) {
  PMUD_TRY(SetRole(pid, role));
  if (HasExited(pid)) ClearRole(pid);
  return Ok{};
}

pmud_role BpfThreadMonitor::RoleOf(pid_t pid) const {
  uint32_t role = PMUD_ROLE_NONE;
  bpf_map_lookup_elem(role_map_, &pid, &role);
  return static_cast<pmud_role>(role);
}

std::vector<pid_t> BpfThreadMonitor::ProcessesWith(pmud_role role) const {
  std::vector<pid_t> pids;
  pid_t pid = 0;
  const pid_t* previous = nullptr;
  while (bpf_map_get_next_key(role_map_, previous, &pid) == 0) {
    if (RoleOf(pid) == role) pids.push_back(pid);
    previous = &pid;
  }
  return pids;
}

size_t BpfThreadMonitor::CountLiveTargets() const { return ProcessesWith(PMUD_ROLE_TARGET).size(); }

Result<> BpfThreadMonitor::OpenCounters(bool must_succeed) {
  PMUD_ASSIGN(const std::vector<std::string> notices, counters_.OpenOnNewCpus(must_succeed));
  notices_.insert(notices_.end(), notices.begin(), notices.end());
  return Ok{};
}

void BpfThreadMonitor::CountOnNewCpus() {
  (void)OpenCounters(/*must_succeed=*/false);  // Every failure has become a notice.
}

std::vector<std::string> BpfThreadMonitor::TakeNotices() {
  // The summary has these too, but that of a long trace or a standing probe may never come.
  constexpr uint64_t kShortTraceNs = 2 * kNsPerSecond;
  if (!has_told_of_fallback_ && UsesFallbackBpf() && NowNs() - created_ns_ > kShortTraceNs) {
    const size_t earlier = notices_.size();
    AddFallbackNotices(object_->state(), rights_, notices_);
    AddFallbackNoticesOfGate(object_->state(), notices_);
    has_told_of_fallback_ = notices_.size() > earlier;
  }
  return std::exchange(notices_, {});
}

Result<> BpfThreadMonitor::StartCounting() {
  if (object_->config().counter_count == 0) return Ok{};
  for (const int cpu : OnlineCpus())
    PMUD_TRY(RunProgram(object_->skeleton().progs.start_slice, 0, cpu));
  return Ok{};
}

void BpfThreadMonitor::Detach() {
  FreeCounters();
  probe_bpf__detach(&object_->skeleton());
}

ProcessTotals BpfThreadMonitor::ReadTotals() const {
  pmud_state& state = object_->state();
  ProcessTotals totals{.untraced_children = std::atomic_ref(state.untraced_children)};
  // Root's probes are in a child from its birth. A confined caller's are placed in each one later.
  if (rights_.is_confined())
    totals.late_processes = std::atomic_ref(state.followed_children) + found_late_;

  const uint64_t unfollowed_children = std::atomic_ref(state.unfollowed_children);
  if (unfollowed_children > 0) {
    totals.notices.push_back(
        fmt::format("{} could not be followed, so hits are missing. The limit is {} at once.",
                    Counted(unfollowed_children, "descendant"), WithCommas(PMUD_MAX_PROCESSES)));
  }
  const uint64_t trap_deaths = std::atomic_ref(state.trap_deaths);
  if (trap_deaths > 0) {
    totals.notices.push_back(fmt::format(
        "{} of the traced processes and their children died of SIGTRAP, probably because of a "
        "probe. A program that copies its code, as for huge pages or to hook a function, copies "
        "the probe's breakpoint too, and dies there. Run it without that setting, or probe a file "
        "that it does not copy.",
        WithCommas(trap_deaths)));
  }
  const uint64_t privileged_execs = std::atomic_ref(state.privileged_execs);
  if (privileged_execs > 0) {
    totals.notices.push_back(
        fmt::format("tracing ended at {} of a program that is privileged, or that you may not "
                    "read. Only root can go on there.",
                    Counted(privileged_execs, "exec")));
  }
  AddFallbackNoticesOfGate(state, totals.notices);
  return totals;
}

}  // namespace pmud
