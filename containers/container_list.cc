#include "containers/container_list.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "common/near_matches.h"
#include "common/text.h"
#include "containers/runtimes/runtimes.h"

namespace pmud {
namespace {

constexpr size_t kIdDigits = 64;
constexpr size_t kShortIdDigits = 12;
// Kubernetes allows 253 characters, and the others no more than a file's name has.
constexpr size_t kMaxContainerNameBytes = 256;

// Any user may make a cgroup in a part of the tree that was given to them, and name it after
// another's container. So only those that root or our own user has placed get a runtime's name.
bool IsPlacedByTrustedUser(const ContainerList& list, const Container& container) {
  const std::optional<size_t> parent = list.cgroups[container.cgroup].parent;
  const uid_t owner = list.cgroups[parent.value_or(container.cgroup)].owner;
  return owner == 0 || owner == geteuid();
}

bool AwaitsName(const ContainerList& list, const Container& container) {
  return !container.is_named && IsPlacedByTrustedUser(list, container);
}

// The kubelet gives a pod a cgroup such as "pod1234-ab" or "kubepods-pod1234_ab.slice".
std::optional<size_t> PodCgroupOf(const ContainerList& list, const Container& container,
                                  const std::string& pod_uid) {
  const std::optional<size_t> parent = list.cgroups[container.cgroup].parent;
  if (!parent || pod_uid.empty()) return std::nullopt;
  std::string name(BaseName(list.cgroups[*parent].path));
  std::ranges::replace(name, '_', '-');
  return name.find("pod" + pod_uid) != std::string::npos ? parent : std::nullopt;
}

void GiveName(const RuntimeEntry& entry, const ContainerList& list, Container& container) {
  container.name = {entry.name.container.substr(0, kMaxContainerNameBytes),
                    entry.name.pod.substr(0, kMaxContainerNameBytes),
                    entry.name.pod_namespace.substr(0, kMaxContainerNameBytes)};
  container.is_named = true;
  container.pod_cgroup = PodCgroupOf(list, container, entry.pod_uid);
  container.pod_labels = entry.pod_labels;
  container.is_sandbox = entry.is_sandbox;
  container.is_starting = entry.is_starting;
}

void GiveNames(const std::vector<RuntimeEntry>& entries, ContainerList& list) {
  std::map<std::string_view, const RuntimeEntry*> by_id;
  for (const RuntimeEntry& entry : entries) {
    if (!entry.name.container.empty()) by_id[entry.id] = &entry;
  }
  for (Container& container : list.containers) {
    if (!AwaitsName(list, container)) continue;
    // Of several cgroups with one id, this names the one that is nearest to the top.
    const auto entry = by_id.extract(container.id);
    if (entry) GiveName(*entry.mapped(), list, container);
  }
}

// containerd lets the user choose an id, so its containers cannot be told by their cgroups' names.
void AddThoseOfContainerd(ContainerList& list) {
  for (const RuntimeEntry& entry : AskContainerd()) {
    const auto cgroup = std::ranges::find_if(list.cgroups, [&](const CgroupFolder& folder) {
      return !entry.cgroup_suffix.empty() && folder.path.ends_with(entry.cgroup_suffix);
    });
    if (cgroup == list.cgroups.end()) continue;
    Container container{.id = entry.id,
                        .cgroup = static_cast<size_t>(cgroup - list.cgroups.begin())};
    if (!IsPlacedByTrustedUser(list, container)) continue;
    GiveName(entry, list, container);
    std::erase_if(list.containers,
                  [&](const Container& other) { return other.cgroup == container.cgroup; });
    list.containers.push_back(std::move(container));
  }
}

// The ids of ctr's containers are not digits, but NAMESPACE/NAME.
std::string ShortIdOf(const Container& container) {
  return ContainerIdIn(container.id).empty() ? container.id
                                             : container.id.substr(0, kShortIdDigits);
}

bool MeansId(std::string_view wanted, const Container& container) {
  // Fewer letters may begin an id by chance, as "db" would.
  constexpr size_t kMinIdDigits = 4;
  if (ContainerIdIn(container.id).empty()) return wanted == container.id;
  return wanted.size() >= kMinIdDigits && container.id.starts_with(wanted);
}

std::string PodNameOf(const Container& container) {
  return container.name.pod_namespace + '/' + container.name.pod;
}

// `names` are those of the running containers, or pods.
Error NoSuch(std::string_view kind, std::string_view wanted, const std::set<std::string>& names,
             const ContainerList& list) {
  const std::string missing = fmt::format("no running {} is named \"{}\".", kind, wanted);
  if (!list.problems.empty()) {
    return Fail("{} A runtime could not be asked ({}).{}", missing, list.problems.front(),
                geteuid() != 0 ? " Run pmuclient with sudo." : "");
  }
  if (names.empty()) return Fail("{} pmud sees none on this machine.", missing);
  NearMatches near(wanted);
  for (const std::string& name : names) near.Consider(name);
  const std::string choices = fmt::format("There {} {}.", names.size() == 1 ? "is" : "are",
                                          Several({names.begin(), names.end()}));
  return Fail("{} {}", missing, near.Suggestion(choices));
}

}  // namespace

std::string_view ContainerIdIn(std::string_view cgroup_name) {
  constexpr std::string_view kScope = ".scope";
  if (cgroup_name.ends_with(kScope)) cgroup_name.remove_suffix(kScope.size());
  if (cgroup_name.size() < kIdDigits) return {};
  const std::string_view id = cgroup_name.substr(cgroup_name.size() - kIdDigits);
  const std::string_view prefix = cgroup_name.substr(0, cgroup_name.size() - kIdDigits);
  if (id.find_first_not_of("0123456789abcdef") != std::string_view::npos) return {};
  // Podman and CRI-O give a container's monitor a cgroup too.
  if (prefix.ends_with("conmon-")) return {};
  return prefix.empty() || prefix.ends_with('-') || prefix.ends_with(':') ? id : "";
}

Result<ContainerList> FindContainers() {
  PMUD_ASSIGN(const std::string root, CgroupRoot());
  ContainerList list{.cgroups = ListCgroups(root)};
  for (size_t i = 0; i < list.cgroups.size(); ++i) {
    const std::string id(ContainerIdIn(BaseName(list.cgroups[i].path)));
    if (!id.empty())
      list.containers.push_back({.id = id, .name = {id.substr(0, kShortIdDigits)}, .cgroup = i});
  }
  AddThoseOfContainerd(list);
  return list;
}

// CRI comes first, because CRI-O shares Podman's storage, and only CRI knows the pods.
void NameContainers(ContainerList& list) {
  const auto awaits_name = [&](const Container& container) { return AwaitsName(list, container); };
  for (const auto ask : {AskCri, AskPodman, AskDocker}) {
    if (std::ranges::none_of(list.containers, awaits_name)) break;
    const Result<std::vector<RuntimeEntry>> entries = ask();
    if (entries.ok()) {
      GiveNames(*entries, list);
    } else {
      list.problems.push_back(entries.error().message);
    }
  }
  const auto is_incomplete = [&](const Container& container) {
    return AwaitsName(list, container) || list.LacksPod(container);
  };
  if (std::ranges::none_of(list.containers, is_incomplete)) list.problems.clear();
}

Result<const Container*> FindContainer(const ContainerList& list, std::string_view wanted) {
  std::vector<const Container*> by_name;
  std::vector<const Container*> by_id;
  std::set<std::string> names;
  for (const Container& container : list.containers) {
    // A container that has stopped may keep its cgroup for a while.
    if (ProcessesOfCgroup(list.FolderOf(container)).empty()) continue;
    if (!container.is_sandbox) names.insert(container.name.container);
    if (container.name.container == wanted || WholeName(container.name) == wanted)
      by_name.push_back(&container);
    if (MeansId(wanted, container)) by_id.push_back(&container);
  }
  const std::vector<const Container*>& found = by_name.empty() ? by_id : by_name;
  if (found.empty()) return NoSuch("container", wanted, names, list);
  if (found.size() == 1) return found.front();

  std::vector<std::string> choices;
  choices.reserve(found.size());
  for (const Container* container : found) {
    const bool has_pod = !container->name.pod.empty();
    choices.push_back(has_pod ? WholeName(container->name) : ShortIdOf(*container));
  }
  return Fail("\"{}\" could be any of {} containers. Name one of {}.", wanted, found.size(),
              Several(choices));
}

Result<std::vector<const Container*>> FindPod(const ContainerList& list, std::string_view wanted) {
  std::map<std::string, std::vector<const Container*>> found;
  std::set<std::string> names;
  for (const Container& container : list.containers) {
    if (container.name.pod.empty()) continue;
    const std::string name = PodNameOf(container);
    names.insert(name);
    if (name == wanted || container.name.pod == wanted) found[name].push_back(&container);
  }
  if (found.empty()) return NoSuch("pod", wanted, names, list);
  if (found.size() == 1) return found.begin()->second;

  std::vector<std::string> choices;
  choices.reserve(found.size());
  for (const auto& [name, containers] : found) choices.push_back(name);
  return Fail("{} namespaces have a pod \"{}\". Name one of {}.", found.size(), wanted,
              Several(choices));
}

}  // namespace pmud
