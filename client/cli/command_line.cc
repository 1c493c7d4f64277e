#include "client/cli/command_line.h"

#include <algorithm>

#include "client/cli/option_conflicts.h"
#include "client/cli/option_values.h"
#include "client/cli/syntax/arguments.h"
#include "client/cli/unused_options.h"
#include "client/formats/formats.h"
#include "client/output/output.h"

namespace pmud {
namespace {

std::vector<std::string_view> FormatNames() {
  std::vector<std::string_view> names;
  for (const FormatRow& row : AllFormats()) names.push_back(row.format.name);
  return names;
}

Result<OptionValues> ReadAndCheckOptions(const Arguments& arguments,
                                         bool is_for_remote_screen = false) {
  PMUD_ASSIGN(OptionValues values, ReadOptionValues(arguments));
  if (is_for_remote_screen) values.view.opens_to_stacks = true;
  PMUD_TRY(RefuseConflicts(arguments, values));
  PMUD_TRY(RefuseUnusedOptions(arguments, values));
  if (values.request.returns) values.view.slowest = values.view.slowest_or_default();
  return values;
}

LiveOptions LiveOptionsOf(const OptionValues& values) {
  return {.socket = values.socket,
          .targets = values.targets,
          .request = values.request,
          .view = values.view};
}

// The options that tell the kernel what to keep in a live trace select from a recording instead.
PlaybackOptions PlaybackOptionsOf(const Arguments& arguments, const OptionValues& values) {
  return {.selection = {.filter = values.specs.filter,
                        .under = values.specs.under,
                        .slower_than_ns = values.request.slower_than_ns,
                        .pids = values.targets.pids,
                        .process_names = values.targets.names,
                        .from = values.from,
                        .to = values.to,
                        .duration_ns = values.request.duration_ns,
                        .realtime = arguments.realtime},
          .view = values.view};
}

Command CommandOf(const Arguments& arguments, const OptionValues& values) {
  const std::string& socket = values.socket;
  const std::string& output = values.output;
  const bool is_json = values.view.format.is_json();
  switch (arguments.command) {
    case CommandName::kProbe:
    case CommandName::kStat:
    case CommandName::kTop:
      return ProbeCommand{LiveOptionsOf(values), values.specs, output};
    case CommandName::kRecord:
      return RecordCommand{LiveOptionsOf(values), values.specs, values.flight_recorder, output};
    case CommandName::kOpenCl:
      return OpenClCommand{.live = LiveOptionsOf(values),
                           .opencl = {.library = arguments.library,
                                      .lookups = arguments.lookups,
                                      .device_time = arguments.device_time},
                           .output = output,
                           .recording = arguments.record};
    case CommandName::kLeaks:
    case CommandName::kLocks:
      return AnalysisCommand{LiveOptionsOf(values), arguments.libraries, output, arguments.record};
    case CommandName::kReplay:
      if (arguments.info) return InfoCommand{arguments.recordings, is_json, output};
      return ReplayCommand{arguments.recordings, PlaybackOptionsOf(arguments, values), output};
    case CommandName::kDiff:
      return DiffCommand{.earlier = arguments.recordings[0],
                         .later = arguments.recordings[1],
                         .playback = PlaybackOptionsOf(arguments, values),
                         .fail_if = arguments.fail_if,
                         .output = output};
    case CommandName::kList:
      return ListCommand{socket, values.targets, values.specs.specs, arguments.long_list, output};
    case CommandName::kExplain:
      return ExplainCommand{LiveOptionsOf(values), values.specs, is_json, output};
    case CommandName::kEvents:
      return EventsCommand{socket, arguments.glob, is_json, output};
    case CommandName::kDoctor:
      return DoctorCommand{socket, output};
    case CommandName::kClean:
      return CleanCommand{socket, values.targets.pids};
    case CommandName::kSessions:
      return SessionsCommand{socket, is_json, output};
    case CommandName::kAttach:
    case CommandName::kStop:
      return AttachCommand{.socket = socket,
                           .session = values.session,
                           .stops_session = arguments.is(CommandName::kStop),
                           .view = values.view,
                           .has_format = arguments.format.has_value(),
                           .is_quiet = arguments.quiet,
                           .output = output,
                           .recording = arguments.record};
  }
  __builtin_unreachable();
}

}  // namespace

Result<std::optional<Command>> ParseCommandLine(std::vector<std::string> words,
                                                bool is_for_remote_screen) {
  PMUD_ASSIGN(const std::optional<Arguments> arguments,
              ParseArguments(std::move(words), FormatNames()));
  if (!arguments) return std::optional<Command>();
  PMUD_ASSIGN(const OptionValues values, ReadAndCheckOptions(*arguments, is_for_remote_screen));
  // This is no error, because wrapper scripts give --socket to every command.
  if (arguments->reads_recordings() && arguments->command_has_socket) {
    Say(fmt::format("{} uses no daemon, so it has no use for --socket.",
                    arguments->is(CommandName::kDiff) ? "diff" : "replay"));
  }
  return std::optional(CommandOf(*arguments, values));
}

std::optional<ViewOptions> ViewAtDetach(const std::vector<std::string>& invocation) {
  if (std::ranges::count(invocation, "--detach") == 0) return std::nullopt;
  const Result<std::optional<Arguments>> parsed =
      ParseArguments({invocation.begin() + 1, invocation.end()}, FormatNames());
  if (!parsed.ok() || !parsed->has_value()) return std::nullopt;
  const Arguments& arguments = **parsed;
  if (!arguments.detach) return std::nullopt;
  const Result<OptionValues> values = ReadAndCheckOptions(arguments);
  if (!values.ok()) return std::nullopt;
  return values->view;
}

}  // namespace pmud
