#include "client/targets/open_containers.h"

#include <fcntl.h>

#include <map>
#include <set>

#include "client/output/output.h"
#include "containers/container_list.h"
#include "containers/files_inside.h"

namespace pmud {
namespace {

// What the user has named, each thing once.
struct ChosenContainers {
  std::set<const Container*> containers;
  // The key is an index in ContainerList::cgroups.
  std::map<size_t, ContainerName> cgroups;
};

// A pod's own cgroup also covers the containers that it starts later.
void ChoosePod(const std::vector<const Container*>& containers, ChosenContainers& chosen) {
  for (const Container* container : containers) {
    if (container->pod_cgroup)
      chosen.cgroups[*container->pod_cgroup] = {"", container->name.pod,
                                                container->name.pod_namespace};
    if (container->is_sandbox) continue;
    chosen.containers.insert(container);
    if (!container->pod_cgroup) chosen.cgroups[container->cgroup] = container->name;
  }
}

Result<ChosenContainers> Choose(const TargetOptions& targets, const ContainerList& list) {
  ChosenContainers chosen;
  std::map<std::string, Error> missing;
  for (const std::string& name : targets.containers) {
    const Result<const Container*> container = FindContainer(list, name);
    if (container.ok()) {
      chosen.containers.insert(*container);
      chosen.cgroups[(*container)->cgroup] = (*container)->name;
    } else {
      missing.emplace(name, container.error());
    }
  }
  for (const std::string& name : targets.pods) {
    const Result<std::vector<const Container*>> containers = FindPod(list, name);
    if (containers.ok()) {
      ChoosePod(*containers, chosen);
    } else {
      missing.emplace(name, containers.error());
    }
  }
  // If a runtime did not answer, those that are missing may well be running.
  const bool may_skip = targets.skips_stopped_containers && list.problems.empty();
  for (const auto& [name, error] : missing) {
    if (!may_skip || chosen.containers.empty()) return error;
    Say(fmt::format("left out as not running: {}", name));
  }
  return chosen;
}

}  // namespace

Result<OpenedContainers> OpenContainers(const TargetOptions& targets) {
  PMUD_ASSIGN(ContainerList list, FindContainers());
  NameContainers(list);
  PMUD_ASSIGN(const ChosenContainers chosen, Choose(targets, list));

  OpenedContainers opened;
  for (const auto& [index, name] : chosen.cgroups) {
    const std::string& path = list.cgroups[index].path;
    Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder.valid()) return FailErrno("cannot open the cgroup {}", path);
    opened.cgroups.push_back({std::move(folder), name});
  }
  for (const Container* container : chosen.containers) {
    if (container->is_starting) continue;
    const std::vector<pid_t> processes = ProcessesOfCgroup(list.FolderOf(*container));
    opened.processes.insert(opened.processes.end(), processes.begin(), processes.end());
    if (!processes.empty()) opened.main_processes.push_back(ProcessesInside(processes).front());
  }
  if (opened.processes.empty()) {
    return Fail(
        "no process runs there at the moment, so pmud cannot look for its files. Wait until a "
        "container has started. If pmud is in a container itself, give it the host's pids.");
  }
  return opened;
}

}  // namespace pmud
