#include "daemon/engine/patch/choice/retreat.h"

#include <algorithm>
#include <map>

#include "daemon/engine/patch/choice/site_groups.h"

namespace pmud {
namespace {

class RetreatPlanner {
 public:
  // A descriptor and an offset in its file.
  using Code = std::pair<int, uint64_t>;

  RetreatPlanner(const Instrumentation& plan, const PatchSets& sets, CodeClaims& claims)
      : plan_(plan), sets_(sets), claims_(claims), groups_(plan.sites, plan.jump_targets) {
    for (uint32_t index = 0; index < plan.sites.size(); ++index) {
      for (const Code& code : CodeOf(plan.sites[index]))
        groups_at_.emplace(code, groups_.group_of_site[index]);
    }
    for (const std::shared_ptr<const PatchSet>& set : sets) Index(*set);
  }

  Retreat Plan(const std::vector<Code>& wanted) {
    for (const Code& code : wanted) RemoveClustersAt(code, clusters_by_byte_);
    while (!unhooked_.empty()) {
      const Code code = unhooked_.back();
      unhooked_.pop_back();
      const auto [first, last] = groups_at_.equal_range(code);
      for (auto group = first; group != last; ++group) MoveWithNeighbours(group->second);
    }
    for (const std::shared_ptr<const PatchSet>& set : sets_) EmptyRemovedParts(set);
    return std::move(retreat_);
  }

 private:
  using Cluster = std::pair<const PatchSet*, uint32_t>;
  using ClustersByCode = std::multimap<Code, Cluster>;

  // Where the site has its hook, and where it would have its uprobe.
  static std::array<Code, 2> CodeOf(const ProbeSite& site) {
    return {Code{site.file, site.offset - site.action.moved_by}, Code{site.file, site.offset}};
  }

  void Index(const PatchSet& set) {
    const int file = set.file->fd();
    for (const sym::Window& window : set.patches.windows()) {
      for (size_t i = 0; i < window.original().size(); ++i)
        clusters_by_byte_.emplace(Code{file, window.offset() + i}, Cluster{&set, window.cluster()});
    }
    for (size_t i = 0; i < set.hooks.size(); ++i) {
      const Code code{file, set.hook_offsets[i]};
      const Cluster cluster{&set, set.patches.hook_clusters(static_cast<int>(i))};
      clusters_by_hook_.emplace(code, cluster);
      hooks_by_cluster_[cluster].push_back(code);
    }
  }

  void RemoveClustersAt(const Code& code, const ClustersByCode& clusters) {
    const auto [first, last] = clusters.equal_range(code);
    for (auto found = first; found != last; ++found) {
      const bool is_new = removed_.insert(found->second).second;
      if (!is_new) continue;
      const std::vector<Code>& hooks = hooks_by_cluster_[found->second];
      unhooked_.insert(unhooked_.end(), hooks.begin(), hooks.end());
    }
  }

  void MoveWithNeighbours(uint32_t group) {
    if (moved_.contains(group)) return;
    Move(group);
    for (const uint32_t other : groups_.ConnectedTo(group, kMaxProbesMovedTogether)) Move(other);
  }

  void Move(uint32_t group) {
    const bool is_new = moved_.insert(group).second;
    if (!is_new) return;
    for (const uint32_t index : groups_.groups[group].sites) {
      const ProbeSite& site = plan_.sites[index];
      claims_[site.file].uprobes.insert(site.offset);
      for (const Code& code : CodeOf(site)) {
        RemoveClustersAt(code, clusters_by_hook_);
        RemoveClustersAt(code, clusters_by_byte_);
      }
    }
  }

  void EmptyRemovedParts(const std::shared_ptr<const PatchSet>& set) {
    const auto is_removed = [&](uint32_t cluster) {
      return removed_.contains({set.get(), cluster});
    };
    const auto first = removed_.lower_bound({set.get(), 0});
    const bool loses_windows = first != removed_.end() && first->first == set.get();
    const auto loses_exit = [this](const JumpTarget& target) { return LosesExit(target); };
    if (!loses_windows && std::ranges::none_of(set->followed, loses_exit)) return;

    const auto smaller = std::make_shared<PatchSet>(*set);
    smaller->replaces = set;
    std::erase_if(smaller->followed, loses_exit);
    CodeClaims::OfFile& claimed = claims_[set->file->fd()];
    for (sym::Window& window : *smaller->patches.mutable_windows()) {
      if (!is_removed(window.cluster())) continue;
      claimed.displaced.erase(window.offset());
      window = EmptyWindowAt(window);
    }
    for (size_t i = 0; i < set->hooks.size(); ++i) {
      if (!is_removed(set->patches.hook_clusters(static_cast<int>(i)))) continue;
      if (set->hooks[i].is_off != 0) continue;
      if (set->hooks[i].is_entry != 0) retreat_.probes.insert(set->hooks[i].probe);
      claimed.hooks.erase(set->hook_offsets[i]);
      smaller->hooks[i].is_off = 1;
    }
    retreat_.sets.push_back(smaller);
  }

  bool LosesExit(const JumpTarget& target) const {
    return std::ranges::any_of(target.exits, [&](uint64_t exit) {
      const auto hook = clusters_by_hook_.find({target.file, exit});
      return hook != clusters_by_hook_.end() && removed_.contains(hook->second);
    });
  }

  static sym::Window EmptyWindowAt(const sym::Window& window) {
    sym::Window empty;
    empty.set_offset(window.offset());
    empty.set_address(window.address());
    empty.set_cluster(window.cluster());
    return empty;
  }

  const Instrumentation& plan_;
  const PatchSets& sets_;
  CodeClaims& claims_;
  const SiteGroups groups_;
  std::multimap<Code, uint32_t> groups_at_;
  ClustersByCode clusters_by_byte_;
  ClustersByCode clusters_by_hook_;
  std::map<Cluster, std::vector<Code>> hooks_by_cluster_;

  std::set<Cluster> removed_;
  std::set<uint32_t> moved_;
  // The hooks that have been removed, and whose groups have yet to be moved.
  std::vector<Code> unhooked_;
  Retreat retreat_;
};

}  // namespace

Retreat PlanRetreat(const Instrumentation& plan, const PatchSets& sets,
                    const std::vector<std::pair<int, uint64_t>>& wanted_code, CodeClaims& claims) {
  return RetreatPlanner(plan, sets, claims).Plan(wanted_code);
}

}  // namespace pmud
