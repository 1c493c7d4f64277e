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

enum class Command { kProbe, kRecord, kStat, kReplay, kList, kDoctor };
enum class Format { kText, kJson, kPerf, kStat, kFolded };

struct GroupBy {
  bool stack = false;
  bool caller = false;
  bool pid = false;
  bool comm = false;

  bool any() const { return stack || caller || pid || comm; }
};

struct ViewOptions {
  Format format = Format::kText;
  // Rows of totals rather than a line for each hit.
  bool totals = false;
  GroupBy by;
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

  std::vector<std::string> specs;
  std::vector<pid_t> pids;
  std::vector<std::string> target_command;
  bool follow = false;

  std::optional<std::vector<std::string>> events;  // unset for the default
  uint64_t duration_ns = 0;
  uint64_t buffer_bytes = 0;
  uint32_t sample_every = 0;
  uint64_t max_rate = 0;
};

}  // namespace pmud
