#include "client/cli/option_conflicts.h"

#include <unistd.h>

#include "client/formats/formats.h"

namespace pmud {
namespace {

Result<> CheckCommandOffersFormat(const Arguments& arguments, const Format& format) {
  using enum CommandName;
  const bool shows_no_samples =
      arguments.is(kEvents) || arguments.is(kExplain) || arguments.is(kSessions) || arguments.info;
  if (shows_no_samples && !format.is_text() && !format.is_json())
    return Fail("--format must be text or json here.");
  if (arguments.is(kOpenCl) && RowOf(format).make_opencl_view == nullptr)
    return Fail("opencl shows text, json, stat or perfetto. For others, --record it and replay.");
  if (arguments.is(kDiff) && RowOf(format).write_diff == nullptr)
    return Fail("diff shows text, json, csv, folded or flamegraph.");
  return Ok{};
}

Result<> CheckViewConflicts(const Arguments& arguments, const OptionValues& values) {
  const ViewOptions& view = values.view;
  const Format& format = view.format;
  if (view.totals && format.shows_only_hits()) {
    return Fail("--format {} shows single hits, not totals. Use text, json, folded or flamegraph.",
                format.name);
  }
  if (RowOf(format).is_binary && values.output.empty() && isatty(STDOUT_FILENO) == 1) {
    return Fail("--format {} is not for a terminal. Give -o a file, or redirect stdout.",
                format.name);
  }
  if (!view.weight.empty() && !format.is_profile() && !arguments.is(CommandName::kDiff))
    return Fail("--weight is for --format folded, flamegraph and pprof, and for diff.");
  if (view.max_stack && *view.max_stack < view.by.frames_needed())
    return Fail("--max-stack {} leaves too few frames for --by. Raise it.", *view.max_stack);
  return Ok{};
}

Result<> CheckTargetConflicts(const Arguments& arguments, const TargetOptions& targets) {
  const bool has_process = targets.has_running_processes() || !targets.command.empty();
  if (!targets.cgroup.empty() && has_process)
    return Fail("--cgroup is a target of its own. Leave out -p and -- COMMAND.");
  if (targets.has_containers() && (has_process || !targets.cgroup.empty())) {
    return Fail("{} is a target of its own. Leave out -p, --cgroup and -- COMMAND.",
                targets.containers.empty() ? "--pod" : "--container");
  }
  if (targets.follow && !targets.has_any())
    return Fail("--follow needs a target. Add -p PID or -- COMMAND.");
  if (arguments.is_analysis() && !targets.has_any())
    return Fail("a target is missing. Add -p PID, --container NAME, --cgroup PATH or -- COMMAND.");
  if (arguments.device_time && targets.command.empty())
    return Fail("--device-time needs -- COMMAND, because its layer must be there from the start.");
  if (arguments.device_time && !arguments.library.empty())
    return Fail("--device-time needs the loader, which loads its layer. Leave out --library.");
  return Ok{};
}

Result<> CheckDetachConflicts(const Arguments& arguments, const OptionValues& values) {
  if (!arguments.detach) {
    if (arguments.backlog) return Fail("--backlog is for a detached session. Add --detach.");
    return Ok{};
  }
  const bool is_record = arguments.is(CommandName::kRecord);
  if (!is_record && !values.output.empty()) {
    return Fail(
        "--detach shows nothing, so it has no use for -o. Give that to attach or stop, or use "
        "record --detach.");
  }
  if (is_record && (values.output.empty() || arguments.last)) {
    return Fail(
        "record --detach needs a file for -o, and cannot be a flight recorder. For that, use probe "
        "--detach, and attach --record.");
  }
  return Ok{};
}

Result<> CheckFlightRecorderConflicts(const Arguments& arguments, const OptionValues& values) {
  if (!arguments.last && (arguments.window_size || !arguments.trigger.empty())) {
    return Fail("{} is for the flight recorder. Add --last 10s.",
                arguments.window_size ? "--window-size" : "--trigger");
  }
  if (arguments.last && values.output.empty())
    return Fail("--last may write several windows, so it needs a file for -o.");
  return Ok{};
}

Result<> CheckTimeRange(const Arguments& arguments, const OptionValues& values) {
  const std::optional<Moment>& from = values.from;
  const std::optional<Moment>& to = values.to;
  if (to && arguments.duration) return Fail("--to and -d both say where to end. Keep one.");
  const bool are_comparable =
      from && to && from->is_absolute == to->is_absolute && !from->time_of_day && !to->time_of_day;
  if (are_comparable && to->ns <= from->ns)
    return Fail("--to {} must be later than --from {}.", *arguments.to, *arguments.from);
  return Ok{};
}

Result<> CheckInfoStandsAlone(const Arguments& arguments, const ViewOptions& view) {
  if (!arguments.info) return Ok{};
  const bool selects = arguments.from || arguments.to || arguments.duration || arguments.count ||
                       arguments.slower_than || !arguments.filters.empty() ||
                       !arguments.pids.empty() || arguments.older_than;
  const bool shapes_view = arguments.realtime || view.totals || view.max_stack || view.no_inline ||
                           view.native || view.time_of_day || view.why || !view.dump_folder.empty();
  if (selects || shapes_view || view.wants_stacks)
    return Fail("--info describes whole files. Give it only --format and -o.");
  return Ok{};
}

}  // namespace

Result<> RefuseConflicts(const Arguments& arguments, const OptionValues& values) {
  PMUD_TRY(CheckCommandOffersFormat(arguments, values.view.format));
  PMUD_TRY(CheckViewConflicts(arguments, values));
  PMUD_TRY(CheckTargetConflicts(arguments, values.targets));
  PMUD_TRY(CheckDetachConflicts(arguments, values));
  PMUD_TRY(CheckFlightRecorderConflicts(arguments, values));
  PMUD_TRY(CheckTimeRange(arguments, values));
  PMUD_TRY(CheckInfoStandsAlone(arguments, values.view));
  const bool records_to_output = !values.output.empty() && arguments.record == values.output;
  if (arguments.record == "-" || records_to_output)
    return Fail("--record needs a file of its own, apart from the output.");
  return Ok{};
}

}  // namespace pmud
