// What kubectl pmud and the pmuclient on a node say to each other, through kubectl exec. That
// pmuclient is called a relay, and is started as:
//
//   pmuclient relay [--with-stacks] stat libc:malloc --pod=default/web-1
//
// It reads orders of one byte from stdin. To stdout it writes messages of the type pb::Reply, each
// after its length, as the daemon does on its socket:
//
//   hello   comes first.
//   tick    before kStart, answers kReadClock with the wall clock. Later it is the daemon's tick.
//   frame   is a packet of the trace. The first has the header, and the last the summary.
//   tally   comes every kTallyPeriodNs, and so shows that the daemon is alive.
//   error   comes last, in place of what is missing.
//
// At the end of its stdin the relay exits, which ends its trace.
#pragma once

#include <cstdint>

#include "common/clock.h"

namespace pmud {

inline constexpr const char* kRelayCommand = "relay";
// The screen of top shows stacks, and a relay cannot see that there is one.
inline constexpr const char* kRelayStacksFlag = "--with-stacks";
inline constexpr uint32_t kRelayVersion = 1;
inline constexpr uint64_t kTallyPeriodNs = kNsPerSecond;

// All nodes get kStart at once, however long each took to reach.
enum class RelayOrder : char { kReadClock = 'c', kStart = 'g', kStop = 's' };

}  // namespace pmud
