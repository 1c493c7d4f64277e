// The processes that a confined session has probes in. A caller other than root may not make other
// users' processes trap, so each process gets probes of its own, attached to one of its threads. A
// new target therefore gets them only once the daemon has noticed it.
//
// At any moment a pid may pass to another process, and a process may gain privileges. So a process
// is checked before its probes are placed, and again afterwards. If either happens in between, the
// kernel clears the process's role, and without that no hit counts.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "daemon/threads/bpf/bpf_thread_monitor.h"

namespace pmud {

// What a set of uprobes is attached to.
struct AttachPoint {
  pid_t pid = 0;  // 0 for every process
  // The probes go quiet when this thread of the process exits.
  pid_t thread = 0;
};

class TracedProcesses {
 public:
  struct Changes {
    std::vector<AttachPoint> joined;
    std::set<pid_t> left;
    // Some process's probes must move to another of its threads.
    bool must_move = false;
  };

  // Both must outlive it.
  TracedProcesses(const Instrumentation& plan, BpfThreadMonitor& threads)
      : plan_(plan), threads_(threads) {}

  // A quick test of whether Update is due.
  bool MayHaveChanged() const;
  // Blocks. Brings the list into line with the monitor's targets.
  Changes Update();

  // The second check, after probes were placed. Returns the processes that must lose theirs again.
  std::set<pid_t> Confirm(const std::vector<AttachPoint>& points);
  // Drops a process that could not be given its probes.
  void GiveUpOn(pid_t pid);

  std::vector<AttachPoint> AttachPoints() const;

 private:
  struct Process {
    Fd pidfd;
    pid_t thread = 0;
  };

  uint64_t CountRoleChanges() const;
  bool IsStillTarget(pid_t pid, const Process& process) const;
  bool IsStillValid(const AttachPoint& point) const;
  std::set<pid_t> RemoveFormerTargets();
  bool ReplaceExitedThreads(bool replaces_all);
  std::vector<AttachPoint> AddNewTargets();

  const Instrumentation& plan_;
  BpfThreadMonitor& threads_;
  std::map<pid_t, Process> processes_;
  // For each target that has yet to join, how many checks in a row it has failed.
  std::map<pid_t, int> failed_checks_;
  uint64_t role_changes_seen_ = 0;
  uint64_t next_search_ns_ = 0;
};

}  // namespace pmud
