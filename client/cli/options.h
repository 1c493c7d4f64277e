// What the user asked for, after parsing. It has been checked for all that needs no file or
// process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
enum class Format { kText, kJson, kPerf, kStat, kFolded, kFlameGraph, kPprof, kPerfetto };

// Whether it shows totals for each stack.
inline bool IsProfile(Format format) {
  return format == Format::kFolded || format == Format::kFlameGraph || format == Format::kPprof;
}

struct GroupBy {
  bool stack = false;
  bool caller = false;
  bool pid = false;
  bool comm = false;
  bool host = false;

  std::vector<std::string> values;
};

struct ViewOptions {
  Format format = Format::kText;
  // Whether the user gave --format, and --by. Otherwise a detached session's own hold.
  bool has_format = false;
  bool has_keys = false;
  // Rows of totals rather than a line for each hit.
  bool totals = false;
  GroupBy by;
  std::string sum;
  std::string weight;
  uint32_t slowest = 0;
  // If not 0, the totals are drawn this often.
  uint64_t interval_ns = 0;
  // Where these are unset, the trace's own settings hold.
  std::optional<uint32_t> max_stack;
  bool no_inline = false;
  std::optional<uint64_t> max_samples;
  // Where OpenCL programs are saved, if anywhere.
  std::string dump_folder;

  // For a trace of whole calls.
  uint32_t slowest_or_default() const {
    constexpr uint32_t kOnAPage = 10;
    return slowest == 0 && format == Format::kFlameGraph ? kOnAPage : slowest;
  }
  bool keeps_stacks_apart() const { return by.stack || IsProfile(format); }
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
