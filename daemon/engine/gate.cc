#include "daemon/engine/gate.h"

#include <algorithm>

namespace pmud {

bool NeedsGate(const Instrumentation& plan) {
  const auto reads_target = [](const pmud_op& op) {
    return op.code >= PMUD_CODE_LOAD && op.code <= PMUD_CODE_INPUT_ELEMENT;
  };
  return plan.settings.max_stack > 0 || plan.settings.by_comm || !plan.counters.empty() ||
         plan.settings.has_under || plan.settings.explains_calls ||
         std::ranges::any_of(plan.ops, reads_target);
}

}  // namespace pmud
