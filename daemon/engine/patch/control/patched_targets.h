// All the processes that one session patches. Everything here runs on the patcher's thread.
#pragma once

#include "daemon/engine/patch/control/space_patcher.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

struct PatcherSetup {
  AgentLayout layout;
  PatchSets sets;
  std::vector<MarkerSemaphore> semaphores;
  // It is null if the agents need none.
  std::shared_ptr<Gate> gate;
  // These are as in Instrumentation.
  HitSettings settings;
  std::vector<TargetProcess> targets;
  std::vector<pid_t> ignored;
  Rights rights;
  Budget probe_budget;
  Budget table_budget;
};

class PatchedTargets final : private TraceeListener {
 public:
  PatchedTargets(const PatcherSetup& setup, StopEvents& events, AgentSwitch& agent_switch,
                 Collector& collector, const SessionRules& rules, PatcherNews& news);

  // Seizes the targets and patches those that are running. After a failure, call Finish.
  Result<> Attach();
  // Waits for an event or a tick, and does all that is due.
  void Step();
  void SetPatches(const PatchSets& sets);
  AgentSums ReadSums();
  // Ends the calls in progress, takes the patches off, and lets the processes go.
  void Finish();

 private:
  void OnParked(const Tracee& thread) override;
  void OnFork(const SpacePointer& parent, const SpacePointer& child) override;
  void OnSharingChild(const Tracee& parent, const Tracee& child) override;
  void OnVforkDone(const Tracee& parent, pid_t child) override;
  void OnDeparture(const Tracee& thread, Departure how) override;
  void OnExec(const Tracee& thread) override;
  void OnSyscall(const Tracee& thread, const Syscall& call) override;
  Delivery OnSignal(const Tracee& thread, int signal) override;

  SpacePatcher& PatcherOf(const SpacePointer& space, const SpacePatcher* parent = nullptr);
  Result<> AttachTo(pid_t pid, Tracee::Role role);
  Result<> SeizeAndPatch(pid_t pid, Tracee::Role role);
  Result<> PatchForTheFirstTime(const SpacePointer& space);
  Result<> AttachToDescendants();
  void Poll();
  void UpdateWhatIsDue();
  void Update(const SpacePointer& space);

  const PatcherSetup& setup_;
  StopEvents& events_;
  AgentContext agents_;
  Tracees tracees_;
  PatchContext context_;
  std::map<SpacePointer, SpacePatcher> patchers_;
  // These have run a program that the caller may not trace. They are let go before they get
  // anything.
  std::set<SpacePointer> forbidden_;
  uint64_t next_poll_ns_ = 0;
  uint64_t last_records_ns_ = 0;
};

}  // namespace pmud
