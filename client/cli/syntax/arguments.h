// Sorts the words of the command line into fields, by the syntax that commands.h declares.
//
// The rest of client/cli gives them their meaning, so that an error can quote what the user typed
// and say what would be right.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace pmud {

enum class CommandName {
  kProbe,
  kRecord,
  kStat,
  kTop,
  kOpenCl,
  kLeaks,
  kLocks,
  kReplay,
  kDiff,
  kList,
  kExplain,
  kEvents,
  kDoctor,
  kSessions,
  kAttach,
  kStop,
  kClean
};

// The words as they were typed. A field keeps its default if the command does not take it.
struct Arguments {
  using Text = std::optional<std::string>;
  using Texts = std::vector<std::string>;

  CommandName command = CommandName::kProbe;
  // The whole command line, beginning with "pmuclient".
  Texts invocation;
  std::string socket;
  // Whether --socket was given after the command's name.
  bool command_has_socket = false;

  // The operands.
  Texts specs;
  // The FILE of the SPECs that have none.
  std::string file_of_specs;
  Texts recordings;
  Text session;
  std::string glob = "*";

  // Which processes to trace.
  Texts pids;
  Texts target_command;
  std::string cgroup;
  std::vector<std::string> containers;
  std::vector<std::string> pods;
  bool follow = false;
  Texts debug_folders;

  // What to take at each hit.
  bool returns = false;
  bool uretprobe = false;
  bool why = false;
  std::string until;
  std::string key;
  std::string until_key;
  Texts captures;
  bool all_args = false;
  Text max_bytes;
  Texts events;
  Text max_stack;
  bool no_inline = false;
  bool native = false;
  bool call_graph = false;
  Text call_graph_mode;

  // Which hits to keep.
  Texts filters;
  Texts under;
  Text slower_than;
  Text count;
  Text duration;
  Text sample;
  Text max_rate;

  // How the session runs.
  bool fast = false;
  Text engine;
  Text buffer;
  bool detach = false;
  Text backlog;

  // What to show, and where.
  Text format;
  Texts by;
  std::string sum;
  std::string weight;
  Text top;
  Text slowest;
  Text interval;
  bool time_of_day = false;
  bool quiet = false;
  bool long_list = false;
  std::string output;
  std::string record;

  // The flight recorder.
  Text last;
  std::string trigger;
  Text window_size;

  // Replay.
  Text from;
  Text to;
  bool info = false;
  bool realtime = false;
  Texts fail_if;

  // OpenCL.
  std::string library;
  bool device_time = false;
  bool stack = false;
  bool lookups = false;
  std::string dump;

  // Leaks and locks.
  Text older_than;
  Texts libraries;

  bool is(CommandName name) const { return command == name; }
  bool is_analysis() const { return is(CommandName::kLeaks) || is(CommandName::kLocks); }
  bool watches_session() const { return is(CommandName::kAttach) || is(CommandName::kStop); }
  bool reads_recordings() const { return is(CommandName::kReplay) || is(CommandName::kDiff); }
  bool shows_existing_trace() const { return watches_session() || reads_recordings(); }
};

// `words` are those after the program's name. `formats` are the names that --help lists for
// --format, with the default first. Returns nothing if it has printed the help or the version.
Result<std::optional<Arguments>> ParseArguments(std::vector<std::string> words,
                                                const std::vector<std::string_view>& formats);

}  // namespace pmud
