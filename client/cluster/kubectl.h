// pmud has no client of Kubernetes. It runs the user's own kubectl, so the user's contexts, logins
// and rights all hold. This asks it where the pods are, and makes the command that reaches a node.
#pragma once

#include <string>
#include <vector>

#include "client/cluster/cluster_options.h"
#include "common/os/process.h"
#include "common/os/signals.h"

namespace pmud {

// A node that runs some of the chosen pods.
struct Node {
  std::string name;
  // Each is NAMESPACE/NAME.
  std::vector<std::string> pods;
  // The DaemonSet's pod on this node. It is empty if none is running.
  std::string pmud_pod;
};

// Returns at least one node. It says which pods it leaves out, and gives up at any of `signals`.
Result<std::vector<Node>> FindNodes(const ClusterOptions& options, const Signals& signals);

// Returns the pods that fit the user's choice and are running by now, but are not those of `nodes`.
Result<std::vector<std::string>> FindLaterPods(const std::vector<Node>& nodes,
                                               ClusterOptions options, const Signals& signals);

// Returns a run of kubectl, without descriptors, that starts pmuclient on the node. That gets
// `first_words`, the user's command, and the node's pods.
Result<Launch> LaunchOn(const Node& node, const ClusterOptions& options,
                        const std::vector<std::string>& first_words);

// Runs the user's command for only the first pod, with our stdout and stderr, and returns its
// exit status.
Result<int> RunForFirstPod(const ClusterOptions& options);

}  // namespace pmud
