#include "daemon/plan/under_plan.h"

#include <map>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

// Where the plan has a site already, that one does the work of --under too. It saves a trap, and it
// fixes the order: the call has begun by the time that a probe on its entry looks.
class UnderSites {
 public:
  explicit UnderSites(TracePlan& plan) : sites_(plan.instrumentation.sites) {
    for (size_t index = 0; index < sites_.size(); ++index) {
      const ProbeSite& site = sites_[index];
      if (site.action.exit == PMUD_EXIT_URETPROBE) continue;
      by_instruction_.try_emplace({site.file, site.offset}, index);
      if (site.action.is_entry != 0 && !plan.probes[index].is_inside)
        by_function_.try_emplace(NamedLocationOf(site), index);
    }
  }

  void AddEntry(const ProbeSite& entry) {
    const auto [found, is_new] = by_function_.try_emplace(NamedLocationOf(entry), sites_.size());
    if (is_new) {
      by_instruction_.try_emplace({entry.file, entry.offset}, sites_.size());
      sites_.push_back(entry);
    }
    sites_[found->second].action.begins_under = 1;
  }

  void AddReturn(int file, const ProbeSite& exit) {
    const auto [found, is_new] = by_instruction_.try_emplace({file, exit.offset}, sites_.size());
    if (is_new) {
      sites_.push_back(
          {.file = file,
           .offset = exit.offset,
           .action = {.probe_cost = exit.action.probe_cost, .is_go = exit.action.is_go}});
    }
    sites_[found->second].action.ends_under = 1;
  }

 private:
  std::vector<ProbeSite>& sites_;
  std::map<FileAndOffset, size_t> by_function_;
  std::map<FileAndOffset, size_t> by_instruction_;
};

}  // namespace

Task<> AddUnderSites(const std::vector<FoundSite>& functions, ExitPlanner& files,
                     SymbolizerClient& symbolizer, TracePlan& plan) {
  // A planner of its own finds the exits of these functions alone, and of those that they jump to.
  ExitPlanner own(symbolizer, plan.expected_files, /*removes_over_rate_limit=*/false);
  ExitPlanner::Plan planned;
  std::vector<ExitPlanner::Probed> probed;
  UnderSites sites(plan);
  HitSettings& settings = plan.instrumentation.settings;
  for (const FoundSite& function : functions) {
    const auto number = static_cast<uint32_t>(probed.size());
    probed.push_back({number, own.Keep(function.file), function.body});
    planned.sites.push_back(SiteFor(*function.file, function.site));
    sites.AddEntry(planned.sites.back());
    if (function.site.is_go()) settings.has_goroutines = true;
  }
  co_await own.PlanProbed(probed, /*may_fault=*/false, planned);

  for (const ProbeSite& exit : planned.sites) {
    if (exit.action.exit == PMUD_EXIT_RETURN)
      sites.AddReturn(files.Keep(own.FileOf(exit.file))->fd(), exit);
  }
  if (!planned.followed.empty()) {
    plan.notices.push_back(fmt::format(
        "calls for --under may end in {}, by tail jumps. Their returns are probed too, which slows "
        "all of their calls.",
        Several(planned.followed)));
  }
  settings.has_under = true;
}

}  // namespace pmud
