// What a counter counts, from its name as perf spells it: "cycles", "page-faults:u", "r01c2".
// Or as the processor's maker does.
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

  // For a perf event.
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;
  bool in_user = true;
  bool in_kernel = true;

  bool counts_user_instructions() const;
  // It takes one of the few counters that each CPU has.
  bool is_hardware() const;
};

Result<CounterEvent> ParseCounterEvent(std::string_view name);

// What a caller other than root may count in its place: only what their own code did.
Result<CounterEvent> WithoutKernel(const CounterEvent& event);

struct KnownEvent {
  std::string name;
  std::string source;
  std::string description;
};

// Those that this machine can count.
std::vector<KnownEvent> ListEvents();

// Starts counting all that runs on one CPU. The event is pinned, so it is never multiplexed.
Result<Fd> OpenOnCpu(const CounterEvent& event, int cpu);

// Whether cycles and instructions can be counted, which in many virtual machines they cannot.
bool HasHardwareCounters();

// Whether all of these can be counted at once, beside what other sessions and profilers count.
bool HaveFreeCounters(const std::vector<std::string>& names);

}  // namespace pmud
