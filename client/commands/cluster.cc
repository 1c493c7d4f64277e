// kubectl pmud, and the relay that it starts on each node.
#include "client/cluster/cluster_trace.h"
#include "client/cluster/kubectl.h"
#include "client/cluster/merging/repacker.h"
#include "client/cluster/relay.h"
#include "client/commands/commands.h"
#include "client/live/printer.h"

namespace pmud {
namespace {

Result<int> StatusOfClusterTrace(const Result<pb::Summary>& summary) {
  if (!summary.ok()) return summary.error();
  return summary->failed_hosts().empty() ? 0 : kExitHostFailed;
}

Result<int> RunOnCluster(const ClusterOptions& cluster, const ProbeCommand& command) {
  ViewOptions view = command.live.view;
  // The same pid on two nodes means two processes.
  if (view.by.pid || view.by.tid) view.by.host = true;
  const auto make_printer = [&](const pb::Header& header) {
    return MakePrinter({.view = view, .output = command.output}, header);
  };
  return StatusOfClusterTrace(RunClusterTrace(cluster, command.live, make_printer));
}

Result<int> RunOnCluster(const ClusterOptions& cluster, const RecordCommand& command) {
  PMUD_TRY(CheckPlaceOfRecording(command.output));
  const auto make_recorder =
      [&](const pb::Header& header) -> Result<std::unique_ptr<PacketConsumer>> {
    PMUD_ASSIGN(auto recorder, MakeRecorder(command.live.view, command.output, header));
    return MakeRepacker(std::move(recorder));
  };
  return StatusOfClusterTrace(RunClusterTrace(cluster, command.live, make_recorder));
}

Result<int> RunOnCluster(const ClusterOptions& cluster, std::monostate /*no_trace*/) {
  return RunForFirstPod(cluster);
}

}  // namespace

Result<int> RunCommand(const ClusterCommand& command) {
  return std::visit([&](const auto& trace) { return RunOnCluster(command.cluster, trace); },
                    command.trace);
}

Result<int> RunCommand(const RelayCommand& command) {
  PMUD_ASSIGN(const bool has_ended_well, RunRelay(command.live, command.specs));
  return has_ended_well ? 0 : kExitError;
}

}  // namespace pmud
