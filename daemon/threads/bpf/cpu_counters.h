// The perf events behind a trace's counters.
//
// An event for each thread would miss a new thread's first hits. So each event counts a whole CPU,
// and a BPF program on sched_switch adds the CPU's advance to the thread that leaves it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"
#include "daemon/threads/counter_event.h"
#include "daemon/threads/perf_event.h"

namespace pmud {

class CpuCounters {
 public:
  // `event_map` is the BPF map through which the programs read the events.
  CpuCounters(std::vector<CounterEvent> counters, int event_map);

  // Opens the events on the CPUs that lack them: at first all, and later those that HasNewCpus has
  // found. Returns a notice for each counter that some CPU cannot count. With `must_succeed` that
  // is an error, unless only some kinds of core lack the event.
  Result<std::vector<std::string>> OpenOnNewCpus(bool must_succeed);
  bool HasNewCpus();
  void Close();

 private:
  Result<> Open(size_t counter, int cpu);

  const std::vector<CounterEvent> counters_;
  const int event_map_;
  CpuWatch cpus_;
  std::vector<int> new_cpus_;
  std::map<uint32_t, Fd> events_;  // by their key in the BPF map
};

}  // namespace pmud
