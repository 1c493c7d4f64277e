// Tells the outcome of --fail-if. People get it on stderr, so that a CI's log has it whatever the
// format is, and wherever the output goes.
#pragma once

#include <vector>

#include "client/gate/rule_set.h"

namespace pmud {

enum class GateOutcome {
  kPassed,
  kFailed,
  // Nothing failed, but some rule could be judged for no function at all.
  kUndecided,
};

GateOutcome SayOutcome(const std::vector<Rule>& rules, const std::vector<Check>& checks);

// Writes a line of JSON for each check.
void WriteChecksJson(const std::vector<Check>& checks, Output& output);

}  // namespace pmud
