// What each of pmuclient's commands does. Each function is in the file that is named after its
// command, and returns the exit status.
//
// To add a command, declare its options in client/cli/syntax/commands.cc, give it a struct in
// client/cli/command_options.h, and add its RunCommand here.
#pragma once

#include "client/cli/command_options.h"
#include "common/result.h"

namespace pmud {

inline constexpr int kExitError = 1;
inline constexpr int kExitUsage = 2;
// A recording was damaged, and only its intact parts were shown.
inline constexpr int kExitDamaged = 3;
// A function broke a rule of --fail-if.
inline constexpr int kExitRuleBroken = 4;
// Such a rule could be judged for no function.
inline constexpr int kExitUndecided = 5;
// The hits of some node of a cluster are missing, and those of the others were shown.
inline constexpr int kExitHostFailed = 6;

Result<int> RunCommand(const ProbeCommand& command);
Result<int> RunCommand(const RecordCommand& command);
Result<int> RunCommand(const OpenClCommand& command);
Result<int> RunCommand(const AnalysisCommand& command);
Result<int> RunCommand(const ReplayCommand& command);
Result<int> RunCommand(const InfoCommand& command);
Result<int> RunCommand(const DiffCommand& command);
Result<int> RunCommand(const ListCommand& command);
Result<int> RunCommand(const ExplainCommand& command);
Result<int> RunCommand(const EventsCommand& command);
Result<int> RunCommand(const DoctorCommand& command);
Result<int> RunCommand(const SessionsCommand& command);
Result<int> RunCommand(const AttachCommand& command);
Result<int> RunCommand(const CleanCommand& command);
Result<int> RunCommand(const ClusterCommand& command);
Result<int> RunCommand(const RelayCommand& command);

}  // namespace pmud
