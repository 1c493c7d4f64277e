// Runs a live trace on every node that has a chosen pod, and hands the merged trace to a consumer.
// The steps are:
//
//   kubectl.h       finds the nodes
//   node_link.h     reaches a relay on each, and reads its clock
//   relay.h         runs there, and traces the node's pods once all nodes have been reached
//   merging/        makes one trace of their streams
//
// A node that fails at any step is named in the summary, and the others go on.
#pragma once

#include "client/cluster/cluster_options.h"
#include "client/live/live_trace.h"

namespace pmud {

// Fails if no node's trace begins. The consumer gets no packets, only their content.
Result<pb::Summary> RunClusterTrace(const ClusterOptions& cluster, const LiveOptions& live,
                                    const MakeConsumer& make_consumer);

}  // namespace pmud
