// Finds the containers of the pods that match a selector, and a file in each.
//
// Each look reads only the tree of cgroups. The runtime is asked only about a container that is
// new.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "containers/container_list.h"
#include "containers/files_inside.h"
#include "containers/label_selector.h"

namespace pmud {

struct MatchingContainer {
  ContainerName name;
  uint64_t cgroup = 0;
  std::string cgroup_folder;
};

class PodFinder {
 public:
  explicit PodFinder(LabelSelector selector) : selector_(std::move(selector)) {}

  // Blocks. Returns those that have started, and whose cgroups are still there.
  Result<std::vector<MatchingContainer>> Look();

  // Why the runtime could not be asked the last time. It is empty if it could.
  const std::string& problem() const { return problem_; }

 private:
  struct SeenContainer {
    uint64_t first_seen_ns = 0;
    // It is unset once the runtime has said all that there is to know.
    std::optional<uint64_t> next_question_ns = 0;
    std::optional<MatchingContainer> match;
  };

  void NoteAnswer(const ContainerList& list, const Container& container, SeenContainer& seen) const;

  const LabelSelector selector_;
  std::map<uint64_t, SeenContainer> seen_;  // The key is the id of its cgroup.
  std::string problem_;
};

struct FileOfContainer {
  FileInside inside;
  // A process through which the container's debug files are found.
  pid_t user = 0;
};

// Blocks. `label` is the FILE of a SPEC. A copy that one of the container's processes has mapped
// comes first.
std::optional<FileOfContainer> FindFileOf(const MatchingContainer& container,
                                          const std::string& label);

}  // namespace pmud
