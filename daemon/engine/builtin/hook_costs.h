// What the hooks of patches add to a call's duration and counters. The daemon measures that on
// itself, once for each set of counters.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/state/services.h"
#include "daemon/threads/counter_event.h"
#include "proto/trace.pb.h"

namespace pmud {

class HookCosts {
 public:
  Task<Result<pb::HookCosts>> Measure(std::vector<CounterEvent> counters, Services& services);

 private:
  // The key names the counters.
  std::map<std::string, pb::HookCosts> measured_;
};

}  // namespace pmud
