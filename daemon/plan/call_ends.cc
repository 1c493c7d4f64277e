#include "daemon/plan/call_ends.h"

#include "common/text.h"
#include "daemon/plan/found_site.h"

namespace pmud {

void CallEnds::Remember(uint32_t probe, const std::shared_ptr<CodeFile>& file,
                        const sym::Site& site, sym::Body* body) {
  if (body != nullptr) {
    probed_bodies_.push_back({probe, file, std::move(*body)});
    return;
  }
  if (site.kind() == sym::Site::KIND_FUNCTION) RememberUretprobe(probe, *file, site);
  if (!site.ends().empty()) RememberEndMarkers(probe, *file, site);
}

void CallEnds::RememberUretprobe(uint32_t probe, const CodeFile& file, const sym::Site& site) {
  plan_.instrumentation.sites[probe].action.has_uretprobe = 1;
  other_exits_.push_back({.file = file.fd(),
                          .offset = site.offset(),
                          .action = {.probe_cost = PMUD_TRAP, .exit = PMUD_EXIT_URETPROBE},
                          .owner = probe});
}

void CallEnds::RememberEndMarkers(uint32_t probe, const CodeFile& file, const sym::Site& site) {
  // A marker may have many sites. They all get the same number, and their ends are added once.
  const MarkerEndKey key{file.id(), site.ends(0).offset()};
  const uint32_t next_number = marker_pairs_.size() + 1;
  const auto [pair, is_new] = marker_pairs_.try_emplace(key, next_number);
  const uint32_t pair_number = pair->second;
  plan_.instrumentation.sites[probe].action.marker_pair = pair_number;
  if (!is_new) return;

  plan_.notices.push_back(
      fmt::format("{} is paired with {}.", plan_.ProbeName(probe), site.ends(0).function()));
  for (const sym::Site& end : site.ends()) {
    ProbeSite exit = SiteFor(file, end);
    exit.action.exit = PMUD_EXIT_MARKER;
    exit.action.marker_pair = pair_number;
    other_exits_.push_back(exit);
  }
}

void CallEnds::RememberEndsOfPairs(const std::vector<ProbeSite>& ends) {
  other_exits_.insert(other_exits_.end(), ends.begin(), ends.end());
}

Task<> CallEnds::AddSites(ExitPlanner& planner, bool may_fault) {
  if (plan_.instrumentation.settings.reports_entries) planner.EndCallsAtMemset();
  ExitPlanner::Plan planned{std::move(plan_.instrumentation.sites)};
  co_await planner.PlanProbed(probed_bodies_, may_fault, planned);
  for (ProbeSite& site : other_exits_) {
    site.may_fault = may_fault;
    planned.sites.push_back(site);
  }
  NoteTailJumps(planned);
  plan_.instrumentation.sites = std::move(planned.sites);
  plan_.instrumentation.jump_targets = std::move(planned.targets);
}

void CallEnds::NoteTailJumps(const ExitPlanner::Plan& planned) {
  // The user of such a trace did not choose the functions.
  if (!planned.followed.empty() && !plan_.header.reports_progress()) {
    plan_.notices.push_back(
        fmt::format("calls may end in {}, by tail jumps. Their exits are probed too, which slows "
                    "all of their calls.",
                    Several(planned.followed)));
  }
  if (!planned.unknown_imports.empty()) {
    plan_.notices.push_back(
        fmt::format("calls may jump to {}, which no library that pmud knows of defines. They end "
                    "as tail-call until it has seen where that is.",
                    Several(planned.unknown_imports)));
  }
}

}  // namespace pmud
