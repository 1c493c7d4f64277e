// Turns the options of a live trace into the request for the daemon. It opens each file and process
// that the request names, so a typing mistake is reported before the daemon is asked for anything.
//
//   PMUD_ASSIGN(const TraceRequest request,
//               TraceRequest::Prepare(Purpose::kTrace, options, SpecsAsTyped(specs), command));
//   PMUD_ASSIGN(const pb::Reply reply, request.Ask(daemon));
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/connection/daemon_link.h"
#include "client/live/live_options.h"
#include "client/targets/file_finder.h"
#include "client/targets/open_targets.h"
#include "client/targets/target_command.h"

namespace pmud {

// Chooses what to probe, once the targets' files are known.
using SpecPlanner = std::function<Result<std::vector<PlannedSpec>>(FileFinder&)>;

// The planner for SPECs that the user gave. opencl, leaks and locks have planners of their own.
SpecPlanner SpecsAsTyped(const SpecOptions& options);

class TraceRequest {
 public:
  // Whether the daemon is to attach the probes, or only to say where they would go.
  enum class Purpose { kTrace, kExplain };

  // `command` may be null. Otherwise it must outlive the request.
  static Result<TraceRequest> Prepare(Purpose purpose, const LiveOptions& options,
                                      const SpecPlanner& plan_specs, const TargetCommand* command);

  // Sends the request with its descriptors, and returns the first reply.
  Result<pb::Reply> Ask(DaemonLink& daemon) const;

  // What the user should be told if the daemon accepts the request.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  Purpose purpose_ = Purpose::kTrace;
  // All of the request that needs no descriptor.
  pb::TraceRequest settings_;
  OpenedTargets targets_;
  const TargetCommand* command_ = nullptr;
  std::vector<PlannedSpec> specs_;
  // The files that stacks and tail calls will probably pass through.
  std::vector<FoundFile> expected_files_;
  std::vector<std::string> notices_;
};

}  // namespace pmud
