// The processes that a confined session has probes in. Each gets probes of its own, hung on one of
// its threads, so a new one joins only once the daemon has seen it.
//
// A pid may pass to another process, and a process may gain privileges, at any moment. So one is
// checked before its probes are placed and again afterwards, and in between the kernel drops its
// role, without which no hit counts, if either happens.
#pragma once

#include <atomic>
#include <map>
#include <set>
#include <vector>

#include "daemon/engine/uprobe/kernel/programs.h"

namespace pmud {

class TracedProcesses {
 public:
  struct AttachPoint {
    pid_t pid = 0;  // 0 for every process
    pid_t task = 0;
  };

  // Both must outlive it.
  TracedProcesses(const Instrumentation& options, Programs& programs)
      : options_(options), programs_(programs) {}

  bool MayHaveChanged() const;

  struct Changes {
    std::vector<AttachPoint> joined;
    std::set<pid_t> left;
    // Some process's probes must move to another thread.
    bool has_moved = false;
  };
  // Blocks.
  Changes Update();

  // Once probes are placed. Returns the processes that must lose theirs again.
  std::set<pid_t> Confirm(const std::vector<AttachPoint>& seats);
  void Dismiss(pid_t pid);

  std::vector<AttachPoint> seats() const;
  // Those that were found by looking, after the start. Any thread may ask.
  uint64_t found_late() const { return found_late_; }

 private:
  struct Member {
    Fd pidfd;
    pid_t task = 0;
  };

  void FindTargets();
  uint64_t News() const;

  const Instrumentation& options_;
  Programs& programs_;
  std::map<pid_t, Member> members_;
  std::set<pid_t> dismissed_;
  std::map<pid_t, int> failed_checks_;  // in a row, of those that have yet to join
  uint64_t news_seen_ = 0;
  uint64_t next_look_ns_ = 0;
  std::atomic<uint64_t> found_late_ = 0;
};

}  // namespace pmud
