// Lists the containers that run on this machine, with their names and their cgroups.
//
// Each runtime puts a container in a cgroup of its own, whose name holds the container's id. So the
// tree of cgroups says which containers there are, and the runtimes are asked only for their names.
// A runtime is not asked at all unless some container still lacks one.
//
//   PMUD_ASSIGN(ContainerList list, FindContainers());
//   NameContainers(list);
//   PMUD_ASSIGN(const Container* web, FindContainer(list, "web"));
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/container_name.h"
#include "common/os/cgroups.h"
#include "common/result.h"

namespace pmud {

struct Container {
  std::string id;
  // Until a runtime has named it, its name is the start of its id.
  ContainerName name;
  bool is_named = false;
  // These two are indexes in ContainerList::cgroups.
  size_t cgroup = 0;
  std::optional<size_t> pod_cgroup;

  std::map<std::string, std::string> pod_labels;
  // A pod's sandbox only holds its namespaces, and runs nothing of interest.
  bool is_sandbox = false;
  // Its processes may still be those of the runtime.
  bool is_starting = false;
};

struct ContainerList {
  std::vector<CgroupFolder> cgroups;
  std::vector<Container> containers;
  // Why runtimes could not be asked.
  std::vector<std::string> problems;

  const std::string& FolderOf(const Container& container) const {
    return cgroups[container.cgroup].path;
  }
  // Whether it is the kubelet's, and its pod is not known. Podman's storage has the names of
  // CRI-O's containers, but only CRI has their pods.
  bool LacksPod(const Container& container) const {
    return container.name.pod.empty() && FolderOf(container).find("kubepods") != std::string::npos;
  }
};

// These two block. The first is quick, and fails if there is no tree of cgroups.
Result<ContainerList> FindContainers();
void NameContainers(ContainerList& list);

// Returns the id in the name of a container's cgroup, such as "docker-ID.scope", or else "".
std::string_view ContainerIdIn(std::string_view cgroup_name);

// `wanted` is a name, an id or the start of one, or NAMESPACE/POD/NAME. It must mean one container.
Result<const Container*> FindContainer(const ContainerList& list, std::string_view wanted);
// `wanted` is NAMESPACE/NAME, or a NAME that only one namespace has. Returns the pod's containers.
Result<std::vector<const Container*>> FindPod(const ContainerList& list, std::string_view wanted);

}  // namespace pmud
