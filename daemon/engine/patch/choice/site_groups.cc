#include "daemon/engine/patch/choice/site_groups.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "daemon/plan/found_site.h"

namespace pmud {
namespace {

using IndexByLocation = std::map<FileAndOffset, size_t>;

// Each engine knows only of the calls for --under that it has seen itself. So every probe must have
// the same engine as those functions.
void JoinProbesWithUnder(std::span<const ProbeSite> sites,
                         boost::disjoint_sets_with_storage<>& sets) {
  const auto begins_under = [](const ProbeSite& site) { return site.action.begins_under != 0; };
  if (std::ranges::none_of(sites, begins_under)) return;
  for (size_t index = 0; index < sites.size(); ++index) {
    const pmud_site& action = sites[index].action;
    if (action.is_entry != 0 || action.begins_under != 0 || action.ends_under != 0)
      sets.union_set(index, size_t{0});
  }
}

// The elements of the result are the sites, and then the targets.
boost::disjoint_sets_with_storage<> JoinFunctions(std::span<const ProbeSite> sites,
                                                  std::span<const JumpTarget> targets,
                                                  const IndexByLocation& target_at) {
  boost::disjoint_sets_with_storage<> sets(sites.size() + targets.size());
  IndexByLocation site_at;
  std::map<uint32_t, size_t> site_of_pair;
  for (size_t index = 0; index < sites.size(); ++index) {
    const ProbeSite& site = sites[index];
    const auto first_here = site_at.try_emplace({site.file, site.offset}, index).first;
    sets.union_set(index, first_here->second);
    if (site.action.marker_pair != 0)
      sets.union_set(index, site_of_pair.try_emplace(site.action.marker_pair, index).first->second);
    if (site.owner) sets.union_set(index, size_t{*site.owner});
    if (site.action.is_entry == 0) continue;
    const auto own = target_at.find({site.file, site.offset - site.action.moved_by});
    if (own != target_at.end()) sets.union_set(index, sites.size() + own->second);
  }
  for (size_t index = 0; index < targets.size(); ++index) {
    for (const uint64_t exit : targets[index].exits) {
      const auto site = site_at.find({targets[index].file, exit});
      if (site != site_at.end()) sets.union_set(sites.size() + index, site->second);
    }
  }
  JoinProbesWithUnder(sites, sets);
  return sets;
}

}  // namespace

SiteGroups::SiteGroups(std::span<const ProbeSite> sites, std::span<const JumpTarget> targets) {
  IndexByLocation target_at;
  for (size_t index = 0; index < targets.size(); ++index)
    target_at[{targets[index].file, targets[index].offset}] = index;
  boost::disjoint_sets_with_storage<> sets = JoinFunctions(sites, targets, target_at);

  std::map<size_t, uint32_t> group_of_set;
  const auto group_of = [&](size_t element) {
    const auto [found, is_new] = group_of_set.try_emplace(sets.find_set(element), groups.size());
    if (is_new) groups.emplace_back();
    return found->second;
  };
  for (uint32_t index = 0; index < sites.size(); ++index) {
    const uint32_t group = group_of(index);
    group_of_site.push_back(group);
    groups[group].sites.push_back(index);
    groups[group].probe_count += sites[index].action.is_entry;
  }

  for (uint32_t index = 0; index < sites.size(); ++index) {
    const ProbeSite& site = sites[index];
    const auto target = site.target ? target_at.find({site.file, *site.target}) : target_at.end();
    if (target == target_at.end()) continue;
    const uint32_t from = group_of_site[index];
    const uint32_t to = group_of(sites.size() + target->second);
    groups[from].neighbours.push_back(to);
    groups[to].neighbours.push_back(from);
  }
}

std::vector<uint32_t> SiteGroups::ConnectedTo(uint32_t group, size_t max_probes) const {
  std::vector<uint32_t> found{group};
  std::set<uint32_t> seen{group};
  size_t probes = 0;
  for (size_t next = 0; next < found.size(); ++next) {
    const SiteGroup& current = groups[found[next]];
    probes += current.probe_count;
    if (probes > max_probes) return {};
    for (const uint32_t neighbour : current.neighbours) {
      const bool is_new = seen.insert(neighbour).second;
      if (is_new) found.push_back(neighbour);
    }
  }
  return found;
}

}  // namespace pmud
