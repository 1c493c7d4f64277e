// What uprobes add to a call's duration and counters. A trace of whole calls has this in its
// header, so that a reader can subtract it. The daemon measures it on itself, once for each set of
// counters.
#pragma once

#include <map>
#include <string>

#include "daemon/plan/instrumentation.h"
#include "daemon/state/services.h"
#include "proto/trace.pb.h"

namespace pmud {

class ProbeCosts {
 public:
  Task<Result<pb::Returns>> Measure(const Instrumentation& plan, Services& services);

 private:
  // The key names the way of catching returns, and the counters.
  std::map<std::string, pb::Returns> measured_;
};

}  // namespace pmud
