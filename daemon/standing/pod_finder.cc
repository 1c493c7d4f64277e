#include "daemon/standing/pod_finder.h"

#include "common/clock.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {
namespace {

// A container that the runtime has not named within this time is probably not one of its own.
constexpr uint64_t kStartNs = 10 * kNsPerSecond;
constexpr uint64_t kAskAgainNs = 10 * kNsPerSecond;

std::optional<FileInside> FindMappedBy(pid_t pid, const std::string& label) {
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  if (!mappings.ok()) return std::nullopt;
  for (const Mapping& mapping : *mappings) {
    const bool is_it = mapping.path == label || NamesLibrary(label, BaseName(mapping.path));
    if (mapping.inode == 0 || !is_it) continue;
    Result<Fd> file = OpenMappedFile(pid, mapping);
    if (file.ok()) return FileInside{*std::move(file), mapping.path};
  }
  return std::nullopt;
}

}  // namespace

Result<std::vector<MatchingContainer>> PodFinder::Look() {
  PMUD_ASSIGN(ContainerList list, FindContainers());
  const uint64_t now_ns = NowNs();
  std::map<uint64_t, SeenContainer> present;
  bool has_question = false;
  for (const Container& container : list.containers) {
    const uint64_t cgroup = list.cgroups[container.cgroup].id;
    const auto before = seen_.find(cgroup);
    SeenContainer& seen = present[cgroup];
    seen = before != seen_.end() ? before->second : SeenContainer{.first_seen_ns = now_ns};
    if (seen.next_question_ns && *seen.next_question_ns <= now_ns) has_question = true;
  }
  seen_ = std::move(present);

  if (has_question) {
    NameContainers(list);
    problem_ = list.problems.empty() ? "" : list.problems.front();
    for (const Container& container : list.containers)
      NoteAnswer(list, container, seen_.at(list.cgroups[container.cgroup].id));
  }
  std::vector<MatchingContainer> matches;
  bool is_all_known = true;
  for (const auto& [cgroup, seen] : seen_) {
    if (seen.match) matches.push_back(*seen.match);
    if (seen.next_question_ns) is_all_known = false;
  }
  if (is_all_known) problem_.clear();
  return matches;
}

void PodFinder::NoteAnswer(const ContainerList& list, const Container& container,
                           SeenContainer& seen) const {
  if (!seen.next_question_ns) return;
  const bool is_answered =
      container.is_named && !container.is_starting && !list.LacksPod(container);
  if (!is_answered) {
    const bool is_young = NowNs() - seen.first_seen_ns < kStartNs;
    seen.next_question_ns = NowNs() + (is_young ? 0 : kAskAgainNs);
    return;
  }
  seen.next_question_ns.reset();
  if (container.name.pod.empty() || container.is_sandbox) return;
  if (selector_.Matches(container.pod_labels))
    seen.match = {container.name, list.cgroups[container.cgroup].id, list.FolderOf(container)};
}

std::optional<FileOfContainer> FindFileOf(const MatchingContainer& container,
                                          const std::string& label) {
  const std::vector<pid_t> processes = ProcessesInside(ProcessesOfCgroup(container.cgroup_folder));
  if (processes.empty()) return std::nullopt;
  for (const pid_t pid : processes) {
    std::optional<FileInside> mapped = FindMappedBy(pid, label);
    if (mapped) return FileOfContainer{*std::move(mapped), pid};
  }
  std::optional<FileInside> found = FindInside(processes.front(), label);
  if (!found) return std::nullopt;
  return FileOfContainer{*std::move(found), processes.front()};
}

}  // namespace pmud
