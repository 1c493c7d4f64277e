// What the user asked for, after parsing. It has been checked for all that needs no file or
// process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/views/view_options.h"

namespace pmud {

inline constexpr int kExitError = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitDamaged = 3;

enum class Command {
  kProbe,
  kRecord,
  kStat,
  kTop,
  kOpenCl,
  kReplay,
  kDiff,
  kList,
  kExplain,
  kEvents,
  kDoctor,
  kSessions,
  kAttach,
  kStop
};

// A time in a recording.
struct Moment {
  uint64_t ns = 0;
  // On the samples' clock, rather than from the recording's start.
  bool is_absolute = false;
};

struct ReplayOptions {
  std::vector<std::string> recordings;
  bool info = false;
  bool realtime = false;
  std::optional<Moment> from;
  std::optional<Moment> to;
};

// Of the flight recorder, which is off if `last_ns` is 0.
struct WindowOptions {
  uint64_t last_ns = 0;
  uint64_t max_bytes = uint64_t{256} << 20;
  std::string trigger;
};

struct OpenClOptions {
  std::string library;
  bool lookups = false;
  bool device_time = false;
};

struct Options {
  Command command = Command::kProbe;
  std::string socket;     // empty if none was named
  std::string output;     // empty for stdout
  std::string recording;  // of --record
  std::vector<std::string> invocation;
  ViewOptions view;
  bool has_format = false;
  ReplayOptions replay;
  WindowOptions window;
  OpenClOptions opencl;

  std::string glob = "*";
  bool with_details = false;

  std::vector<std::string> specs;
  std::vector<pid_t> pids;
  std::vector<std::string> target_command;
  bool follow = false;
  std::string cgroup;
  bool detach = false;
  bool is_quiet = false;
  uint64_t backlog_bytes = 0;
  uint64_t session = 0;  // for attach and stop

  std::optional<std::vector<std::string>> events;  // unset for the default
  uint64_t duration_ns = 0;
  uint64_t buffer_bytes = 0;
  uint32_t sample_every = 0;
  uint64_t max_rate = 0;

  bool returns = false;
  bool uretprobe = false;
  std::string until;
  uint64_t slower_than_ns = 0;
  std::vector<std::string> captures;
  bool all_args = false;
  uint64_t max_value_bytes = 0;
  std::string filter;

  bool watches_session() const { return command == Command::kAttach || command == Command::kStop; }
  bool reads_recordings() const { return command == Command::kReplay || command == Command::kDiff; }
};

}  // namespace pmud
