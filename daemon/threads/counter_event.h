// Finds out what a counter counts from its name, and opens it. A name is either perf's, such as
// "cycles", "page-faults:u" or "r01c2", or the processor maker's, such as "INST_RETIRED:ANY_P".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "abi/hits.h"
#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

struct CounterEvent {
  std::string name;
  pmud_counter_source source = PMUD_COUNTER_PERF_EVENT;

  // These describe a perf event, as in perf_event_attr. Other sources do not use them.
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;
  bool in_user = true;
  bool in_kernel = true;

  bool counts_user_instructions() const;
  // Whether it takes one of the few counters that each CPU has.
  bool is_hardware() const;
};

Result<CounterEvent> ParseCounterEvent(std::string_view name);

// Returns the form of the event that a caller other than root may count, which sees only what their
// own code did. Fails if there is none.
Result<CounterEvent> WithoutKernel(const CounterEvent& event);

struct KnownEvent {
  std::string name;
  std::string source;
  std::string description;
};

// Returns the events that this machine can count.
std::vector<KnownEvent> ListEvents();

// Starts counting everything that runs on one CPU. The event is pinned, so it is never multiplexed.
Result<Fd> OpenOnCpu(const CounterEvent& event, int cpu);

// Whether cycles and instructions can be counted, which in many virtual machines they cannot.
bool HasHardwareCounters();

// Whether all of these can be counted at once, beside what other sessions and profilers count.
bool HaveFreeCounters(const std::vector<std::string>& names);

}  // namespace pmud
