// What the user of kubectl pmud asks of the cluster, beside the trace itself.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/clock.h"

namespace pmud {

struct ClusterOptions {
  // Options such as --context=NAME, which every run of kubectl gets.
  std::vector<std::string> kubectl_flags;

  // Which pods to trace. A pod must fit all that are given. Without a namespace, kubectl takes that
  // of its context.
  std::string pod_namespace;
  bool all_namespaces = false;
  std::string selector;
  std::string field_selector;
  // Each is NAME or NAMESPACE/NAME.
  std::vector<std::string> pods;
  std::string container;

  // Where the DaemonSet is.
  std::string pmud_namespace = "pmud";
  // How long the API server or a node may be silent.
  uint64_t timeout_ns = 30 * kNsPerSecond;

  // The command and options that each node's pmuclient gets, before the node's pods are added.
  std::vector<std::string> words;
  // The whole command line, beginning with "kubectl" and "pmud".
  std::vector<std::string> invocation;
};

}  // namespace pmud
