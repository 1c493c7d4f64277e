// Opening perf events, which counters, mapping events and the older kind of uprobe all are.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// The error is only the system's text and code.
Result<Fd> OpenPerfEvent(perf_event_attr attributes, pid_t pid, int cpu);

// CPUs are numbered below this, whether online or not.
int PossibleCpus();
std::vector<int> OnlineCpus();

// Finds the CPUs that need their perf events opened: one that is offline can have none, and one
// that goes offline stops those that it has for good.
class CpuWatch {
 public:
  // Whether it is time to look again, which is twice a second.
  bool IsDue() const;
  // Those that have come online since the last call. At the first, that is all.
  std::vector<int> TakeNewCpus();
  // All are new again at the next look.
  void Forget() { known_.clear(); }

 private:
  std::map<int, ino_t> known_;
  uint64_t next_look_ns_ = 0;
};

}  // namespace pmud
