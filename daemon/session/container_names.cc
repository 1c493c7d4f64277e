#include "daemon/session/container_names.h"

#include <utility>

#include "common/clock.h"
#include "containers/container_list.h"

namespace pmud {
namespace {

// The containers of any further cgroups are unknown.
constexpr size_t kMaxNamedCgroups = 262'144;
constexpr uint64_t kStuckAfterNs = 3 * kNsPerSecond;
constexpr uint64_t kRestNs = 60 * kNsPerSecond;

struct FoundNames {
  std::map<uint32_t, ContainerName> names;
  std::optional<std::string> problem;
};

// Walks from a cgroup up to the top, and returns the first container that it meets.
const Container* ContainerAround(const ContainerList& list, size_t cgroup) {
  for (std::optional<size_t> at = cgroup; at; at = list.cgroups[*at].parent) {
    const auto container = std::ranges::find(list.containers, *at, &Container::cgroup);
    if (container != list.containers.end()) return &*container;
  }
  return nullptr;
}

ContainerName GivenNameAround(const ContainerList& list, size_t cgroup,
                              const std::map<uint32_t, ContainerName>& given) {
  for (std::optional<size_t> at = cgroup; at; at = list.cgroups[*at].parent) {
    const auto name = given.find(static_cast<uint32_t>(list.cgroups[*at].id));
    if (name != given.end()) return name->second;
  }
  return {};
}

// Blocks.
FoundNames FindNames(const std::set<uint32_t>& wanted,
                     const std::map<uint32_t, ContainerName>& given, bool may_ask) {
  FoundNames found;
  Result<ContainerList> list = FindContainers();
  // A cgroup that is gone already, or is hidden from us, may have been a container's.
  const ContainerName if_absent{list.ok() ? kUnknownContainer : ""};
  for (const uint32_t cgroup : wanted) found.names[cgroup] = if_absent;
  if (!list.ok()) return found;

  for (size_t i = 0; i < list->cgroups.size(); ++i) {
    const auto id = static_cast<uint32_t>(list->cgroups[i].id);
    if (!wanted.contains(id)) continue;
    ContainerName& name = found.names[id];
    name = GivenNameAround(*list, i, given);
    const Container* container = ContainerAround(*list, i);
    if (container == nullptr || !name.container.empty()) continue;
    if (!container->is_named && std::exchange(may_ask, false)) NameContainers(*list);
    name.container = container->name.container;
    if (!container->name.pod.empty()) name = container->name;
    const bool is_incomplete = !container->is_named || list->LacksPod(*container);
    if (is_incomplete && !list->problems.empty()) found.problem = list->problems.front();
  }
  return found;
}

}  // namespace

ContainerNames::ContainerNames(const std::vector<TargetContainer>& targets) {
  for (const TargetContainer& target : targets) {
    const auto cgroup = static_cast<uint32_t>(target.cgroup);
    given_[cgroup] = target.name;
    names_[cgroup] = target.name;
  }
}

bool ContainerNames::LookUp(uint32_t cgroup) const {
  if (!names_.contains(cgroup) && names_.size() < kMaxNamedCgroups) return false;
  last_known_ = cgroup;
  return true;
}

Task<std::optional<std::string>> ContainerNames::NameWanted(Workers& workers) {
  if (wanted_.empty()) co_return std::nullopt;
  FoundNames found;
  const uint64_t began_ns = NowNs();
  const bool may_ask = began_ns >= next_question_ns_;
  const std::function<void()> find = [&] { found = FindNames(wanted_, given_, may_ask); };
  co_await workers.Run(find);
  // Samples wait for the names, so a runtime that is stuck is left alone for a while.
  if (found.problem && NowNs() - began_ns > kStuckAfterNs) next_question_ns_ = NowNs() + kRestNs;
  wanted_.clear();
  names_.merge(found.names);
  if (!found.problem || std::exchange(has_told_of_problem_, true)) co_return std::nullopt;
  co_return fmt::format(
      "some containers are shown by their ids, or without their pods, because a runtime could not "
      "be asked ({}).",
      *found.problem);
}

const ContainerName* ContainerNames::Of(uint32_t cgroup) const {
  if (cgroup == 0) return nullptr;
  const auto found = names_.find(cgroup);
  if (found == names_.end()) return &unknown_;
  const ContainerName& name = found->second;
  return name.container.empty() && name.pod.empty() ? nullptr : &name;
}

}  // namespace pmud
