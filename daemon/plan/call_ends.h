// Gathers the sites at which a trace's calls end: exits of functions, uretprobes, markers and the
// ends of pairs. They come after all entries in the plan's list of sites, so they wait here until
// every probe has been added.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <vector>

#include "daemon/plan/trace_plan.h"

namespace pmud {

class CallEnds {
 public:
  explicit CallEnds(TracePlan& plan) : plan_(plan) {}

  // `body` is null unless the function's own exits are to be probed. It is moved from.
  void Remember(uint32_t probe, const std::shared_ptr<CodeFile>& file, const sym::Site& site,
                sym::Body* body);
  void RememberEndsOfPairs(const std::vector<ProbeSite>& ends);

  // `may_fault` says whether the values that are read at an end may not be resident.
  Task<> AddSites(ExitPlanner& planner, bool may_fault);

 private:
  // Identifies a pair of USDT markers by the first site of the one that ends a call.
  struct MarkerEndKey {
    uint64_t file_id = 0;
    uint64_t offset = 0;

    auto operator<=>(const MarkerEndKey&) const = default;
  };

  void RememberUretprobe(uint32_t probe, const CodeFile& file, const sym::Site& site);
  void RememberEndMarkers(uint32_t probe, const CodeFile& file, const sym::Site& site);
  void NoteTailJumps(const ExitPlanner::Plan& planned);

  TracePlan& plan_;
  std::vector<ExitPlanner::Probed> probed_bodies_;
  std::vector<ProbeSite> other_exits_;
  std::map<MarkerEndKey, uint32_t> marker_pairs_;
};

}  // namespace pmud
