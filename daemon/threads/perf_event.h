// Opens perf events, and finds the CPUs to open them on. Counters, the events that report mappings,
// and the older kind of uprobe are all perf events.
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

// Finds the CPUs that need their perf events opened. A CPU that is offline can have none, and one
// that goes offline stops the events that it has, even if it comes back.
class CpuWatch {
 public:
  // Whether it is time to look again, which is twice a second.
  bool IsDue() const;
  // Returns the CPUs that have come online since the last call. The first call returns them all.
  std::vector<int> TakeNewCpus();
  // Makes every CPU count as new at the next call.
  void Forget() { known_.clear(); }

 private:
  // For each CPU, the inode that its topology folder had at the last look.
  std::map<int, ino_t> known_;
  uint64_t next_look_ns_ = 0;
};

}  // namespace pmud
