// Asks each container runtime what it calls its containers, by the runtime's own interface or
// state.
//
// Each function blocks. It returns an empty list if that runtime is not there, and fails if it is
// there but does not answer.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/container_name.h"
#include "common/result.h"

namespace pmud {

struct RuntimeEntry {
  std::string id;
  ContainerName name;
  // Only containerd says this, because its ids need not look like ids. It is how the path of the
  // container's cgroup ends.
  std::string cgroup_suffix;

  // The rest is for a container in a pod.
  std::string pod_uid;
  std::map<std::string, std::string> pod_labels;
  bool is_sandbox = false;
  bool is_starting = false;
};

// Asks the runtime that the kubelet uses, such as containerd or CRI-O.
Result<std::vector<RuntimeEntry>> AskCri();
// Reads the lists in the storage of the user that we run as.
Result<std::vector<RuntimeEntry>> AskPodman();
Result<std::vector<RuntimeEntry>> AskDocker();
// Reads the state of the containers that were started by ctr or nerdctl. It leaves out those whose
// state cannot be read.
std::vector<RuntimeEntry> AskContainerd();

}  // namespace pmud
