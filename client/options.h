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

enum class Command { kProbe, kRecord, kStat, kTop, kReplay, kList, kExplain, kEvents, kDoctor };
enum class Format { kText, kJson, kPerf, kStat, kFolded };

struct GroupBy {
  bool stack = false;
  bool caller = false;
  bool pid = false;
  bool comm = false;

  std::vector<std::string> values;
};

struct ViewOptions {
  Format format = Format::kText;
  // Rows of totals rather than a line for each hit.
  bool totals = false;
  GroupBy by;
  std::string sum;
  uint32_t slowest = 0;
  // If not 0, the totals are drawn this often.
  uint64_t interval_ns = 0;
  // Where these are unset, the trace's own settings hold.
  std::optional<uint32_t> max_stack;
  bool no_inline = false;
  std::optional<uint64_t> max_samples;
};

struct Options {
  Command command = Command::kProbe;
  std::string socket;  // empty if none was named
  std::string output;  // empty for stdout
  std::string recording;
  ViewOptions view;

  std::string glob = "*";
  bool with_details = false;

  std::vector<std::string> specs;
  std::vector<pid_t> pids;
  std::vector<std::string> target_command;
  bool follow = false;
  std::string cgroup;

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
  std::string filter;
};

}  // namespace pmud
