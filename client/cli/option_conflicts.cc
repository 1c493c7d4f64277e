#include "client/cli/option_conflicts.h"

#include <unistd.h>

#include "client/formats/formats.h"

namespace pmud {
namespace {

template <typename T, typename... Others>
bool IsAny(T value, Others... others) {
  return ((value == others) || ...);
}

Result<> CheckFormat(const OptionTexts& texts, const Options& options) {
  const ViewOptions& view = options.view;
  const Command command = options.command;
  const bool is_plain = view.format.is_text() || view.format.is_json();
  if ((IsAny(command, Command::kEvents, Command::kExplain, Command::kSessions) ||
       options.replay.info) &&
      !is_plain)
    return Fail("--format must be text or json here.");
  if (command == Command::kOpenCl && RowOf(view.format).make_opencl_view == nullptr)
    return Fail("opencl shows text, json, stat or perfetto. For others, --record it and replay.");
  if (command == Command::kDiff && RowOf(view.format).write_diff == nullptr)
    return Fail("diff shows text, json, folded or flamegraph.");
  if (view.totals && view.format.shows_only_hits()) {
    return Fail("--format {} shows single hits, not totals. Use text, json, folded or flamegraph.",
                *texts.format);
  }
  if (RowOf(view.format).is_binary && options.output.empty() && isatty(STDOUT_FILENO) == 1)
    return Fail("--format pprof is not for a terminal. Give -o a file, or redirect stdout.");
  if (!view.weight.empty() && !view.format.is_profile() && command != Command::kDiff)
    return Fail("--weight is for --format folded, flamegraph and pprof, and for diff.");
  if (view.max_stack && *view.max_stack < (view.by.caller ? 2 : (view.by.stack ? 1 : 0)))
    return Fail("--max-stack {} leaves too few frames for --by. Raise it.", *view.max_stack);
  return Ok{};
}

Result<> CheckTargets(const Options& options) {
  const bool has_process = !options.pids.empty() || !options.target_command.empty();
  if (!options.cgroup.empty() && has_process)
    return Fail("--cgroup is a target of its own. Leave out -p and -- COMMAND.");
  if (options.follow && options.cgroup.empty() && !has_process)
    return Fail("--follow needs a target. Add -p PID or -- COMMAND.");
  if (options.opencl.device_time && options.target_command.empty())
    return Fail("--device-time needs -- COMMAND, because its layer must be there from the start.");
  if (options.opencl.device_time && !options.opencl.library.empty())
    return Fail("--device-time needs the loader, which loads its layer. Leave out --library.");
  return Ok{};
}

Result<> CheckSpans(const OptionTexts& texts, const Options& options) {
  const auto& [recordings, info, realtime, from, to] = options.replay;
  if (!texts.last && (texts.window_size || !options.window.trigger.empty())) {
    return Fail("{} is for the flight recorder. Add --last 10s.",
                texts.window_size ? "--window-size" : "--trigger");
  }
  if (texts.last && options.output.empty())
    return Fail("--last may write several windows, so it needs a file for -o.");
  if (to && texts.duration) return Fail("--to and -d both say where to end. Keep one.");
  if (from && to && from->is_absolute == to->is_absolute && to->ns <= from->ns)
    return Fail("--to {} must be later than --from {}.", *texts.to, *texts.from);
  if (info &&
      (realtime || from || to || texts.duration || texts.count || texts.slower_than ||
       !options.filter.empty() || !options.pids.empty() || options.view.totals ||
       options.view.max_stack || options.view.no_inline || !options.view.dump_folder.empty())) {
    return Fail("--info describes whole files. Give it only --format and -o.");
  }
  if (options.recording == "-" ||
      (!options.output.empty() && options.recording == options.output)) {
    return Fail("--record needs a file of its own, apart from the output.");
  }
  return Ok{};
}

Result<> CheckDetaching(const OptionTexts& texts, const Options& options) {
  if (!options.detach)
    return texts.backlog ? Fail("--backlog is for a detached session. Add --detach.")
                         : Result<>(Ok{});
  if (options.command != Command::kRecord && !options.output.empty())
    return Fail(
        "--detach shows nothing, so it has no use for -o. Give that to attach or stop, or use "
        "record --detach.");
  if (options.command == Command::kRecord && (options.output.empty() || texts.last))
    return Fail(
        "record --detach needs a file for -o, and cannot be a flight recorder. For that, use probe "
        "--detach, and attach --record.");
  return Ok{};
}

}  // namespace

Result<> CheckConflicts(const OptionTexts& texts, const Options& options) {
  PMUD_TRY(CheckFormat(texts, options));
  PMUD_TRY(CheckTargets(options));
  PMUD_TRY(CheckDetaching(texts, options));
  return CheckSpans(texts, options);
}

}  // namespace pmud
