// Turns the options into a request, opening the files and processes that it names.
#pragma once

#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "client/connection/daemon_link.h"
#include "client/targets/open_targets.h"
#include "client/targets/file_finder.h"
#include "client/targets/target_command.h"

namespace pmud {

// Fails, with the fix, for a pid that is not a running process.
Result<Fd> OpenTargetProcess(pid_t pid);

struct PlannedSpec {
  FoundSpec found;
  pb::Spec settings;  // all but the file and the place
};
using SpecPlanner = Result<std::vector<PlannedSpec>> (*)(const Options&, FileFinder&);
Result<std::vector<PlannedSpec>> SpecsAsTyped(const Options& options, FileFinder& finder);

class TraceRequest {
 public:
  // `command` may be null. A typing mistake is reported before anything is asked to be probed.
  static Result<TraceRequest> Prepare(const Options& options, const TargetCommand* command,
                                      SpecPlanner plan_specs = SpecsAsTyped);

  // `place` is the member of the request that it goes into.
  Result<> SendTo(DaemonLink& daemon, pb::TraceRequest* (pb::Request::*place)()) const;

  const std::vector<std::string>& notices() const { return notices_; }

 private:
  pb::TraceRequest settings_;
  std::vector<PlannedSpec> specs_;
  std::vector<FoundFile> expected_files_;
  std::vector<Fd> pidfds_;
  int command_pidfd_ = -1;
  Cgroup cgroup_;
  std::vector<std::string> notices_;
};

}  // namespace pmud
