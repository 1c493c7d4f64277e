// The ThreadMonitor that hooks the scheduler with BPF programs. It places no probe.
//
// The kernel keeps a table that gives each process of interest a role, such as target or ignored.
// The programs in bpf/threads/ update it at each fork, exec and exit, so a child is a target from
// its first instruction. The daemon enters the processes that exist already.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "abi/bpf/threads.h"
#include "common/clock.h"
#include "daemon/bpf/bpf_object.h"
#include "daemon/plan/instrumentation.h"
#include "daemon/threads/bpf/cpu_counters.h"
#include "daemon/threads/thread_monitor.h"

namespace pmud {

class BpfThreadMonitor final : public ThreadMonitor {
 public:
  // Blocks, to load the programs and hook them to the scheduler. See BpfObject::Load for `earlier`.
  static Result<std::shared_ptr<BpfThreadMonitor>> Load(const Instrumentation& plan,
                                                        BpfObject::Use use,
                                                        const BpfObject* earlier = nullptr);

  Result<> Attach() override;
  Result<> StartCounting() override;
  void Detach() override;
  void Ignore(pid_t pid) override;
  size_t CountLiveTargets() const override;
  bool HasNewCpus() override { return counters_.HasNewCpus(); }
  void CountOnNewCpus() override;
  std::vector<std::string> TakeNotices() override;
  ProcessTotals ReadTotals() const override;

  // The rest is for engines.

  // The maps, for an engine whose own BPF programs read the roles and the counts at a hit.
  const BpfObject& object() const { return *object_; }

  pmud_role RoleOf(pid_t pid) const;
  std::vector<pid_t> ProcessesWith(pmud_role role) const;
  void ClearRole(pid_t pid);

  // Blocks. Makes a target of each process that the caller may trace. It is for a confined trace
  // that names no target, and has to be repeated, since such a process may descend from any other.
  void FindTargets();
  // Stops tracing a process that an engine could not probe. FindTargets passes it over from then
  // on.
  void GiveUpOn(pid_t pid);

  // The part of Detach that another session may be waiting for.
  void FreeCounters() { counters_.Close(); }

 private:
  BpfThreadMonitor(const Instrumentation& plan, std::unique_ptr<BpfObject> object);

  Result<> OpenCounters(bool must_succeed);
  Result<> SetRole(pid_t pid, pmud_role role);
  Result<> SetRoleIfAlive(pid_t pid, pmud_role role);
  Result<> AddDescendants();

  const std::unique_ptr<BpfObject> object_;
  const int role_map_;
  const std::vector<TargetProcess> targets_;
  const std::vector<pid_t> ignored_;
  const Rights rights_;
  const bool finds_targets_;
  const bool counters_are_optional_;

  CpuCounters counters_;
  std::vector<std::string> notices_;
  const uint64_t created_ns_ = NowNs();
  bool has_told_of_fallback_ = false;

  std::set<pid_t> given_up_;
  bool has_searched_ = false;
  // How many targets FindTargets has found after its first search.
  std::atomic<uint64_t> found_late_ = 0;
};

}  // namespace pmud
