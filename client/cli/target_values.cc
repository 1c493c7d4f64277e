#include "client/cli/target_values.h"

#include <algorithm>
#include <charconv>

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"

namespace pmud {
namespace {

// Pids may be separated by spaces too, as pidof prints them, but a name may have spaces of its own.
Result<> AddProcess(const Arguments& arguments, std::string_view text, TargetOptions& targets) {
  const bool is_clean = arguments.is(CommandName::kClean);
  const bool has_only_numbers = text.find_first_not_of("+-0123456789 \n") == std::string::npos;
  if (!has_only_numbers && !is_clean) {
    if (std::ranges::count(targets.names, text) == 0) targets.names.emplace_back(text);
    return Ok{};
  }
  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string_view word : Split(line, ' ')) {
      const std::optional<pid_t> pid = ParseNumber<pid_t>(word);
      if (pid.value_or(0) <= 0) {
        return is_clean ? Fail("clean takes a process id, not \"{}\". Try $(pgrep -d, NAME).", word)
                        : Fail("-p takes a process id or a name, and \"{}\" is neither.", word);
      }
      targets.pids.push_back(*pid);
    }
  }
  return Ok{};
}

Result<> ReadProcesses(const Arguments& arguments, TargetOptions& targets) {
  const char* taker = arguments.is(CommandName::kClean) ? "clean" : "-p";
  for (const std::string& list : arguments.pids) {
    if (list.find_first_not_of(", \n") == std::string::npos)
      return Fail("{} has an empty value.", taker);
    for (const std::string_view text : Split(list, ','))
      PMUD_TRY(AddProcess(arguments, text, targets));
  }
  const size_t count = targets.pids.size() + targets.names.size();
  if (count > kMaxTargets)
    return Fail("{} has {} processes, and the limit is {}.", taker, count, kMaxTargets);
  return Ok{};
}

// sleep takes numbers such as 5, .5 or inf, each with an optional s, m, h or d, and adds them up.
std::optional<double> SecondsOfSleep(const std::vector<std::string>& command) {
  if (command.size() < 2 || BaseName(command.front()) != "sleep") return std::nullopt;
  double seconds = 0;
  for (size_t i = 1; i < command.size(); ++i) {
    const char* end = command[i].data() + command[i].size();
    double number = 0;
    const auto [stop, error] = std::from_chars(command[i].data(), end, number);
    if (error != std::errc() || !(number >= 0)) return std::nullopt;
    const std::string_view unit(stop, end);
    if (unit == "m") {
      number *= 60;
    } else if (unit == "h") {
      number *= 3600;
    } else if (unit == "d") {
      number *= 86'400;
    } else if (!unit.empty() && unit != "s") {
      return std::nullopt;
    }
    seconds += number;
  }
  return seconds;
}

// Beside another target, sleep is only a timer. It is not run, so that its own calls are no hits.
Result<> TurnSleepIntoDuration(const Arguments& arguments, OptionValues& values) {
  TargetOptions& targets = values.targets;
  if (!targets.has_running_processes() && !targets.has_cgroups()) return Ok{};
  const std::optional<double> seconds = SecondsOfSleep(targets.command);
  if (!seconds) return Ok{};
  if (arguments.duration) return Fail("-d and -- sleep both say when to stop. Keep one.");
  const double ns = std::clamp<double>(*seconds * kNsPerSecond, 1, kMaxDurationNs);
  values.request.duration_ns = static_cast<uint64_t>(ns);
  targets.command.clear();
  return Ok{};
}

}  // namespace

Result<> ReadTargets(const Arguments& arguments, OptionValues& values) {
  PMUD_TRY(ReadProcesses(arguments, values.targets));
  const size_t containers = arguments.containers.size() + arguments.pods.size();
  if (containers > kMaxTargetCgroups) {
    return Fail("{} containers and pods are named, and the limit is {}.", containers,
                kMaxTargetCgroups);
  }
  const size_t folders = arguments.debug_folders.size();
  if (folders > kMaxDebugFolders)
    return Fail("--debug-dir has {} folders, and the limit is {}.", folders, kMaxDebugFolders);
  values.targets.debug_folders = arguments.debug_folders;
  return TurnSleepIntoDuration(arguments, values);
}

}  // namespace pmud
