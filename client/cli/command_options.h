// One struct for each command, which holds all that the user asked of it.
//
// Each is made of groups of options, and a group is declared by the module that obeys it. So no
// module below client/cli knows the command line. The values have been checked as far as that can
// be done without a file or a process.
//
// In all of them, `output` is the path of -o, or empty for stdout. `socket` is the daemon's socket,
// or empty if the user named none.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "client/cluster/cluster_options.h"
#include "client/live/live_options.h"
#include "client/opencl/opencl_options.h"
#include "client/replay/playback_options.h"
#include "client/targets/target_options.h"
#include "client/views/view_options.h"

namespace pmud {

// Also stat and top, which are a probe with a view of totals.
struct ProbeCommand {
  LiveOptions live;
  SpecOptions specs;
  std::string output;
};

struct RecordCommand {
  LiveOptions live;
  SpecOptions specs;
  FlightRecorderOptions flight_recorder;
  std::string output;
};

struct OpenClCommand {
  LiveOptions live;
  OpenClOptions opencl;
  std::string output;
  // The path of --record, or empty.
  std::string recording;
};

// leaks and locks. The subject of the request says which.
struct AnalysisCommand {
  LiveOptions live;
  // The files of --library.
  std::vector<std::string> libraries;
  std::string output;
  // The path of --record, or empty.
  std::string recording;
};

struct ReplayCommand {
  std::vector<std::string> recordings;
  PlaybackOptions playback;
  std::string output;
};

// replay --info
struct InfoCommand {
  std::vector<std::string> recordings;
  bool is_json = false;
  std::string output;
};

struct DiffCommand {
  std::string earlier;
  std::string later;
  PlaybackOptions playback;
  // The rules of --fail-if, as they were typed.
  std::vector<std::string> fail_if;
  std::string output;
};

struct ListCommand {
  std::string socket;
  TargetOptions targets;
  std::vector<std::string> specs;
  bool with_details = false;
  std::string output;
};

struct ExplainCommand {
  // The trace that is to be explained rather than run.
  LiveOptions live;
  SpecOptions specs;
  bool is_json = false;
  std::string output;
};

struct EventsCommand {
  std::string socket;
  std::string glob;
  bool is_json = false;
  std::string output;
};

struct DoctorCommand {
  std::string socket;
  std::string output;
};

struct SessionsCommand {
  std::string socket;
  bool is_json = false;
  std::string output;
};

// Also stop, which attaches to a session in order to show it as it ends.
struct AttachCommand {
  std::string socket;
  uint64_t session = 0;
  bool stops_session = false;
  ViewOptions view;
  // Whether the user gave --format. If not, the format that was given beside --detach holds.
  bool has_format = false;
  bool is_quiet = false;
  std::string output;
  // The path of --record, or empty.
  std::string recording;
};

struct CleanCommand {
  std::string socket;
  std::vector<pid_t> pids;
};

// kubectl pmud
struct ClusterCommand {
  ClusterOptions cluster;
  // There is none for list and explain.
  std::variant<std::monostate, ProbeCommand, RecordCommand> trace;
};

// What kubectl pmud runs on each node.
struct RelayCommand {
  LiveOptions live;
  SpecOptions specs;
};

using Command = std::variant<ProbeCommand, RecordCommand, OpenClCommand, ReplayCommand, InfoCommand,
                             DiffCommand, ListCommand, ExplainCommand, EventsCommand, DoctorCommand,
                             SessionsCommand, AttachCommand, CleanCommand, AnalysisCommand,
                             ClusterCommand, RelayCommand>;

}  // namespace pmud
