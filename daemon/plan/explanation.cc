#include "daemon/plan/explanation.h"

#include <fmt/core.h>

#include "common/text.h"

namespace pmud {
namespace {

std::string DescribeExits(const sym::Body& body) {
  if (!body.refusal().empty())
    return fmt::format("cannot be caught at its exits: {}", body.refusal());
  size_t returns = 0;
  size_t fixed_jumps = 0;
  size_t indirect_jumps = 0;
  for (const sym::Exit& exit : body.exits()) {
    const bool has_known_destination = exit.has_target() || !exit.import().empty();
    if (exit.kind() == sym::Exit::KIND_RETURN) {
      ++returns;
    } else if (exit.kind() == sym::Exit::KIND_JUMP && has_known_destination) {
      ++fixed_jumps;
    } else if (exit.kind() == sym::Exit::KIND_JUMP) {
      ++indirect_jumps;
    }
  }
  if (returns + fixed_jumps + indirect_jumps == 0) return "none: it has no exit";

  std::string text = fmt::format("probes on its own exits: {}", Counted(returns, "return"));
  if (fixed_jumps > 0)
    text += fmt::format(", {} followed from the start", Counted(fixed_jumps, "tail jump"));
  if (indirect_jumps > 0)
    text += fmt::format(", {} followed from the first call that takes it",
                        Counted(indirect_jumps, "indirect jump"));
  return text;
}

std::string DescribeReturns(const pb::Spec& spec, const sym::Site& site, const sym::Body* body) {
  if (body != nullptr) return DescribeExits(*body);
  if (site.kind() == sym::Site::KIND_MARKER) {
    if (!site.ends().empty()) return "at " + site.ends(0).function();
    return "by another marker, which -r finds by its name or --until gives";
  }
  if (site.kind() == sym::Site::KIND_FUNCTION && spec.uretprobe())
    return "by a uretprobe, which replaces the return address";
  return "none: it is not a function's entry";
}

}  // namespace

pb::ExplainedProbe ExplainProbe(const pb::Probe& probe, const pb::Spec& spec, const sym::Site& site,
                                const sym::Body* body) {
  pb::ExplainedProbe explained;
  *explained.mutable_probe() = probe;
  explained.set_offset(site.offset());
  explained.set_address(site.address());
  explained.set_instruction(site.instruction());
  explained.set_is_stepped(site.is_stepped());
  *explained.mutable_remarks() = site.remarks();
  const bool begins_pair = !probe.until().empty() && site.ends().empty();
  explained.set_returns(begins_pair ? "at " + probe.until() : DescribeReturns(spec, site, body));
  return explained;
}

}  // namespace pmud
