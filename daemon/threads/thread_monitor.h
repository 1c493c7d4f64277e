// Follows the processes and threads of one trace: which are targets as they fork, exec and exit,
// and how far each thread's counters have advanced. None of that depends on how probes are placed,
// so a session has one monitor, and all of its engines are built from it.
//
// The daemon's implementation is in bpf/, and hooks the kernel's scheduler.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

struct ProcessTotals {
  // Children of targets that were not traced, because the trace does not follow children.
  uint64_t untraced_children = 0;
  // Processes that got their probes only after they had begun to run.
  uint64_t late_processes = 0;
  // What the user should know about these totals, if they are the last.
  std::vector<std::string> notices;
};

// The methods that block belong on a worker thread. Ignore, CountLiveTargets and ReadTotals may be
// called while one of those runs, and the others may not.
class ThreadMonitor {
 public:
  virtual ~ThreadMonitor() = default;

  // Blocks. Opens the counters and registers the targets. This comes before any engine attaches.
  virtual Result<> Attach() = 0;
  // The threads that are running now begin to count from here.
  virtual Result<> StartCounting() = 0;
  // Blocks. Frees the counters, for which another session may be waiting, and stops following.
  virtual void Detach() = 0;

  // Leaves out the hits of a process, unless the user named it as a target.
  virtual void Ignore(pid_t pid) = 0;
  // This includes the descendants that are being followed.
  virtual size_t CountLiveTargets() const = 0;

  // A CPU that comes online has no counters until CountOnNewCpus, which blocks.
  virtual bool HasNewCpus() = 0;
  virtual void CountOnNewCpus() = 0;
  // Returns what has gone wrong with counters and values since the last call, for the user.
  virtual std::vector<std::string> TakeNotices() = 0;

  virtual ProcessTotals ReadTotals() const = 0;
};

}  // namespace pmud
