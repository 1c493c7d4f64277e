// Keeps one address space patched, from the moment that it is seized, forked or has run exec.
//
// New code must get its patches before it runs, and there are three ways to learn of it:
//
//   - After an exec, the process stops at each system call for as long as its loader is at work.
//   - For dlopen, the loader has a hook, at which it waits until the library has been patched.
//   - Failing those, its mappings are read four times a second. The first calls may then be missed.
#pragma once

#include <tuple>

#include "daemon/engine/patch/agent/agent_switch.h"
#include "daemon/engine/patch/control/patcher_news.h"
#include "daemon/engine/patch/control/thread_numbers.h"
#include "daemon/engine/patch/process/patched_process.h"
#include "daemon/engine/patch/ptrace/tracees.h"

namespace pmud {

// What all the address spaces of a session have in common.
struct PatchContext {
  Tracees& tracees;
  AgentContext& agents;
  AgentSwitch& agent_switch;
  Collector& collector;
  PatcherNews& news;
  PatchSets sets;
  // The device, inode and offset of each jump destination that has been reported.
  std::set<std::tuple<dev_t, uint64_t, uint64_t>> known_jumps;
  std::set<std::string> notices;

  // Many processes may have the same trouble, so only the first few notices are passed on.
  void AddNotice(std::string notice);
};

class SpacePatcher {
 public:
  // `parent` is null unless the address space is a copy made by fork.
  SpacePatcher(PatchContext& context, AddressSpace& space, const SpacePatcher* parent);
  SpacePatcher(const SpacePatcher&) = delete;
  ~SpacePatcher() { DropAgent(); }

  // These take the events of TraceeListener.
  void OnExec(const Tracee& thread);
  void OnSyscall(const Tracee& thread, const Syscall& call);
  void OnParked(const Tracee& thread);
  void OnSharingChild(const Tracee& parent, const Tracee& child);
  void OnVforkDone(const Tracee& parent, pid_t child);
  TraceeListener::Delivery OnSignal(const Tracee& thread, int signal);
  void OnDeparture(const Tracee& thread, TraceeListener::Departure how);

  // Looks at what the agent has left, and for new code. Returns whether there were records.
  bool Poll(uint64_t now_ns);
  void AddCounts(AgentSums& sums) const;
  // Makes an update due, if the address space lacks some patches.
  void LookForNewCode();
  bool is_update_due(uint64_t now_ns) const;
  // Call this when the address space could not be held.
  void PostponeUpdate();

  // For the rest, the address space must be held.

  // Fails if the process cannot be patched, now or after an exec.
  Result<> CheckCanBePatched();
  // Puts on the patches that are missing. Returns why some files could not be patched.
  Result<std::vector<Error>> Update();
  // Takes all patches off after a failure, and leaves the address space alone from then on.
  void GiveUp();
  // Reports the calls in progress, and silences the agent. Returns whether it is still held.
  bool EndCalls();

 private:
  void NoteHandlerInOurCode(pid_t tid, int signal);
  void NoteCallCutShort();
  Result<> CreateAgent(Injector& injector);
  Result<> AddThread(const Tracee& thread);
  void DropAgent();
  Result<> Shrink();
  bool NeedsUpdate() const;
  bool AwaitsFiles() const;
  void ReadMappingsIfDue(uint64_t now_ns);
  void AnswerLoader();
  void ReportJumps();
  std::set<pid_t> BusyThreads() const;

  PatchContext& context_;
  AddressSpace& space_;
  std::optional<PatchedProcess::Inheritance> inheritance_;
  // These two are null until the process has some code to patch.
  std::unique_ptr<PatchedProcess> process_;
  std::unique_ptr<ThreadNumbers> numbers_;
  bool has_given_up_ = false;

  // When the need for an update was seen, and the earliest time to try it.
  std::optional<uint64_t> update_wanted_ns_;
  uint64_t next_try_ns_ = 0;
  // The new code may have run already.
  bool is_late_ = false;

  // These two are for the time after an exec.
  Mapping loader_code_;
  int syscall_stops_ = 0;

  uint32_t loader_requests_ = 0;
  uint64_t next_mappings_read_ns_ = 0;
  uint64_t next_review_ns_ = 0;
  bool has_seen_unannounced_code_ = false;
};

}  // namespace pmud
