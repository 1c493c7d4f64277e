#include "client/replay/kept_totals.h"

#include <algorithm>

#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

Error NotKept(std::string_view option) {
  return {fmt::format("this trace has only totals, which were not kept for {0}. Start it with {0}, "
                      "or as a probe, which keeps each hit.",
                      Printable(option)),
          kWrongUsage};
}

Result<> CheckKeysWereKept(const ViewOptions& kept, const GroupBy& wanted) {
  if (wanted.stack && !kept.keeps_stacks_apart()) return NotKept("--by stack");
  if (wanted.caller && !kept.keeps_stacks_apart() && !kept.by.caller) return NotKept("--by caller");
  if (wanted.pid && !kept.by.pid && !kept.by.tid) return NotKept("--by pid");
  if (wanted.tid && !kept.by.tid) return NotKept("--by tid");
  if (wanted.comm && !kept.by.comm) return NotKept("--by comm");
  if (wanted.needs_containers() && !kept.by.needs_containers())
    return NotKept("--by " + wanted.PlaceNames().back());
  for (const std::string& name : wanted.values) {
    if (std::ranges::count(kept.by.values, name) == 0) return NotKept("--by " + name);
  }
  return Ok{};
}

}  // namespace

Result<> FitToKeptTotals(const ViewOptions& kept, ViewOptions& view) {
  if (view.format.shows_only_hits()) {
    return Error{"this trace has only totals. Use --format text, json, folded or flamegraph.",
                 kWrongUsage};
  }
  if (view.format.is_call_tree()) return NotKept("--format tree");
  PMUD_TRY(CheckKeysWereKept(kept, view.by));
  if (view.wants_stacks && !kept.keeps_stacks_apart()) return NotKept("-g");
  if (!view.sum.empty() && view.sum != kept.sum) return NotKept("--sum " + view.sum);
  if (view.slowest > kept.slowest) return NotKept(fmt::format("--slowest {}", view.slowest));
  // If no stacks were kept, only the slowest calls have one, which is of no use to a profile.
  if (view.format.is_profile() && !kept.keeps_stacks_apart() && !kept.by.caller) {
    if (view.max_stack > 0U) return NotKept("--by stack");
    view.max_stack = 0;
  }

  if (!view.has_keys) {
    view.has_keys = true;
    view.by = kept.by;
    view.by.stack = kept.keeps_stacks_apart() && kept.max_stack != 0U && view.max_stack != 0U;
  }
  view.totals = true;
  view.sum = kept.sum;
  if (view.slowest == 0) view.slowest = kept.slowest;
  return Ok{};
}

}  // namespace pmud
