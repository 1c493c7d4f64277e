#include "client/cli/option_values.h"

#include <algorithm>
#include <cstdlib>

#include "client/cli/spec_forms.h"
#include "client/cli/target_values.h"
#include "client/cli/tree_and_pair_options.h"
#include "client/cli/value_options.h"
#include "client/formats/formats.h"
#include "client/leaks/leaks_view.h"
#include "client/locks/locks_view.h"
#include "client/terminal/screen.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/near_matches.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxRecordings = 4096;
constexpr uint64_t kMinLiveIntervalNs = 50 * kNsPerMs;
constexpr uint64_t kMinReplayIntervalNs = 1000;
constexpr uint64_t kLiveSliceNs = 100 * kNsPerMs;
constexpr uint64_t kMinWindowBytes = uint64_t{64} << 10;
constexpr uint64_t kMaxWindowBytes = uint64_t{64} << 30;

// A kind of number: how it is written, and the unit in which an error gives its limits.
struct NumberKind {
  Result<uint64_t> (*parse)(std::string_view);
  const char* unit;
};
constexpr NumberKind kCount{ParseCount, ""};
constexpr NumberKind kDuration{ParseDuration, " ns"};
constexpr NumberKind kSize{ParseSize, " bytes"};

Result<uint64_t> ParseWithin(const char* flag, std::string_view text, NumberKind kind,
                             uint64_t least, uint64_t most) {
  const Result<uint64_t> value = kind.parse(text);
  if (!value.ok()) return Fail("{}: {}.", flag, value.error().message);
  if (*value < least || *value > most) {
    return Fail("{} must be from {} to {}{}, not {}.", flag, WithCommas(least), WithCommas(most),
                kind.unit, text);
  }
  return *value;
}

// Leaves `field` as it is if the option was not given.
template <typename T>
Result<> ReadNumber(const char* flag, const Arguments::Text& text, NumberKind kind, uint64_t least,
                    uint64_t most, T& field) {
  if (!text) return Ok{};
  PMUD_ASSIGN(field, ParseWithin(flag, *text, kind, least, most));
  return Ok{};
}

// Splits the values of a repeatable option at commas and spaces: "-e a,b -e c" gives a, b and c.
Result<std::vector<std::string>> ListItems(const char* flag, const Arguments::Texts& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    const size_t before = items.size();
    for (const std::string_view part : Split(list, ',')) {
      for (const std::string_view word : Split(part, ' ')) items.emplace_back(word);
    }
    if (items.size() == before) return Fail("{} has an empty value.", flag);
  }
  return items;
}

// Whether the command plans probes for the SPECs that it is given.
bool PlansProbes(const Arguments& arguments) {
  using enum CommandName;
  return arguments.is(kProbe) || arguments.is(kRecord) || arguments.is(kStat) ||
         arguments.is(kTop) || arguments.is(kExplain);
}

Result<> CheckRecordings(const Arguments& arguments) {
  const size_t count = arguments.recordings.size();
  if (arguments.is(CommandName::kReplay) && count == 0)
    return Fail("a FILE is missing. Name a recording, or - for standard input.");
  if (arguments.is(CommandName::kDiff) && count != 2)
    return Fail("diff takes two recordings, the earlier first, and got {}.", count);
  if (count > kMaxRecordings)
    return Fail("there are {} recordings, and the limit is {}.", count, kMaxRecordings);
  if (std::ranges::count(arguments.recordings, "-") > 1)
    return Fail("standard input can be only one of the recordings.");
  return Ok{};
}

Error MissingSpec(const Arguments& arguments) {
  const auto is_probe = [](const std::string& event) {
    return event.starts_with("probe") || event.starts_with("sdt_") ||
           event.starts_with("uprobe:") || event.starts_with("uretprobe:") ||
           event.starts_with("usdt:");
  };
  if (std::ranges::any_of(arguments.events, is_probe))
    return Fail("a SPEC is missing. Give the probe without -e, which is for counters.");
  if (arguments.is(CommandName::kList))
    return Fail(
        "a SPEC is missing. Name a FILE, as in list libc, or a process, as in list -p PID.");
  return Fail("a SPEC is missing. Write FILE:function, as in libc:malloc.");
}

Result<> ReadSpecs(const Arguments& arguments, OptionValues& values) {
  const bool is_list = arguments.is(CommandName::kList);
  const std::string& file = arguments.file_of_specs;
  if (is_list && arguments.specs.empty() && !file.empty()) {
    values.specs.specs = {file};
    return Ok{};
  }
  const bool has_target = !arguments.pids.empty() || values.targets.has_any();
  const bool needs_spec = PlansProbes(arguments) || (is_list && !has_target);
  if (needs_spec && arguments.specs.empty()) return MissingSpec(arguments);
  if (arguments.specs.size() > kMaxSpecs) {
    return Fail("there are {} SPECs, and the limit is {}. Use a glob.", arguments.specs.size(),
                kMaxSpecs);
  }
  PMUD_ASSIGN(OwnSpecs own, ToOwnSpecs(arguments.specs, arguments));
  if (!file.empty() && !own.uses_file_option)
    return Fail("-x is for a SPEC without a FILE, and there is none. Leave it out.");
  values.specs.specs = std::move(own.specs);
  if (own.returns) values.request.returns = true;
  return Ok{};
}

Result<> ReadOperands(const Arguments& arguments, OptionValues& values) {
  const bool takes_command = PlansProbes(arguments) || arguments.is(CommandName::kOpenCl) ||
                             arguments.is_analysis() || arguments.is(CommandName::kList);
  if (!arguments.target_command.empty() && !takes_command) {
    return Fail(
        "only probe, record, stat, top, opencl, leaks, locks, list and explain take -- COMMAND.");
  }
  PMUD_TRY(CheckRecordings(arguments));
  PMUD_TRY(ReadSpecs(arguments, values));
  if (arguments.is(CommandName::kClean) && arguments.pids.empty())
    return Fail("a PID is missing. Name the processes that a killed pmud had patched.");
  if (!arguments.watches_session()) return Ok{};
  values.session = ParseNumber<uint64_t>(arguments.session.value_or("")).value_or(0);
  if (values.session == 0) return Fail("a session's ID is needed, as pmuclient sessions shows it.");
  return Ok{};
}

Result<> ReadSlowerThan(const Arguments::Text& text, uint64_t& slower_than_ns) {
  // A bare number would be seconds, which few would mean.
  if (text && ParseNumber<uint64_t>(*text).value_or(0) > 0)
    return Fail("--slower-than needs a unit, as in {0}us or {0}ms.", *text);
  return ReadNumber("--slower-than", text, kDuration, 0, kMaxDurationNs, slower_than_ns);
}

// It is written as 1/N, or as N alone.
Result<> ReadSampleEvery(const Arguments::Text& text, uint32_t& sample_every) {
  if (!text) return Ok{};
  std::string_view every = *text;
  if (every.starts_with("1/")) every.remove_prefix(2);
  if (!ParseCount(every).ok()) return Fail("--sample takes 1/N, such as 1/100, not \"{}\".", *text);
  PMUD_ASSIGN(sample_every, ParseWithin("N of --sample", every, kCount, 1, UINT32_MAX));
  return Ok{};
}

// It is written as N/s, or as N alone.
Result<> ReadMaxRate(const Arguments::Text& text, uint64_t& max_rate) {
  if (!text) return Ok{};
  std::string_view rate = *text;
  if (rate.ends_with("/s")) rate.remove_suffix(2);
  PMUD_ASSIGN(max_rate, ParseWithin("--max-rate", rate, kCount, 1, UINT32_MAX));
  return Ok{};
}

Result<> ReadMoment(const char* flag, const Arguments::Text& text, std::optional<Moment>& moment) {
  if (!text) return Ok{};
  std::string_view time = *text;
  if (time.find(':') != std::string_view::npos) {
    moment = Moment{.time_of_day = ParseTimeOfDay(time)};
    if (moment->time_of_day) return Ok{};
    return Fail(
        "{}: \"{}\" is not a time of day. Write one as 14:03, 14:03:07.25 or "
        "2026-01-31T14:03:07Z.",
        flag, time);
  }
  const bool is_absolute = time.starts_with('@');
  if (is_absolute) time.remove_prefix(1);
  PMUD_ASSIGN(const uint64_t ns, ParseWithin(flag, time, kDuration, 0, INT64_MAX));
  moment = Moment{ns, is_absolute};
  return Ok{};
}

Result<> ReadNumbers(const Arguments& arguments, OptionValues& values) {
  RequestOptions& request = values.request;
  ViewOptions& view = values.view;
  FlightRecorderOptions& recorder = values.flight_recorder;
  PMUD_TRY(ReadNumber("-n", arguments.count, kCount, 1, INT64_MAX, view.max_samples));
  PMUD_TRY(ReadNumber("-d", arguments.duration, kDuration, 1, kMaxDurationNs, request.duration_ns));
  PMUD_TRY(ReadSlowerThan(arguments.slower_than, request.slower_than_ns));
  PMUD_TRY(ReadNumber("--top", arguments.top, kCount, 1, UINT32_MAX, view.top_rows));
  PMUD_TRY(ReadNumber("--slowest", arguments.slowest, kCount, 1, kMaxSlowest, view.slowest));
  PMUD_TRY(ReadNumber("--interval", arguments.interval, kDuration,
                      arguments.reads_recordings() ? kMinReplayIntervalNs : kMinLiveIntervalNs,
                      kMaxDurationNs, view.interval_ns));
  PMUD_TRY(
      ReadNumber("--max-stack", arguments.max_stack, kCount, 0, kMaxStackFrames, view.max_stack));
  PMUD_TRY(ReadNumber("--buffer", arguments.buffer, kSize, kMinBufferBytes, kMaxBufferBytes,
                      request.buffer_bytes));
  PMUD_TRY(ReadNumber("--older-than", arguments.older_than, kDuration, 0, kMaxDurationNs,
                      view.older_than_ns));
  PMUD_TRY(ReadSampleEvery(arguments.sample, request.sample_every));
  PMUD_TRY(ReadMaxRate(arguments.max_rate, request.max_rate));
  PMUD_TRY(ReadMoment("--from", arguments.from, values.from));
  PMUD_TRY(ReadMoment("--to", arguments.to, values.to));
  PMUD_TRY(ReadNumber("--last", arguments.last, kDuration, 1, kMaxDurationNs, recorder.last_ns));
  PMUD_TRY(ReadNumber("--window-size", arguments.window_size, kSize, kMinWindowBytes,
                      kMaxWindowBytes, recorder.max_bytes));
  PMUD_TRY(ReadNumber("--backlog", arguments.backlog, kSize, kMinBacklogBytes, kMaxBufferBytes,
                      request.backlog_bytes));
  return ReadNumber("--max-bytes", arguments.max_bytes, kSize, 1, kMaxValueBytes,
                    request.max_value_bytes);
}

Result<Format> FormatNamed(std::string_view name) {
  NearMatches near(name);
  std::string choices;
  for (const FormatRow& row : AllFormats()) {
    if (name == row.format.name) return row.format;
    near.Consider(row.format.name);
    if (!choices.empty()) choices += ", ";
    choices += row.format.name;
  }
  return Fail("--format has no \"{}\". {}", name,
              near.Suggestion(fmt::format("It takes {}.", choices)));
}

// Keys such as "host" and "tid" stay among the values for now, because a captured value may have
// such a name.
GroupBy GroupByOf(const std::vector<std::string>& keys) {
  GroupBy by;
  for (const std::string& key : keys) {
    if (key == "stack") {
      by.stack = true;
    } else if (key == "caller") {
      by.caller = true;
    } else if (key == "pid") {
      by.pid = true;
    } else if (key == "comm") {
      by.comm = true;
    } else if (key != "function" && std::ranges::count(by.values, key) == 0) {
      by.values.push_back(key);
    }
  }
  return by;
}

// perf's modes are ways to unwind, and pmud has its own. After fp, a number is the most frames.
// After dwarf it is how much of the stack to copy, and pmud copies all that is needed.
Result<> ReadCallGraph(const Arguments& arguments, ViewOptions& view) {
  view.wants_stacks = arguments.call_graph;
  if (arguments.call_graph_mode) {
    const std::string_view text = *arguments.call_graph_mode;
    const std::string_view mode = text.substr(0, text.find(','));
    const std::string_view size = text.substr(std::min(mode.size() + 1, text.size()));
    const bool is_none = text == "none" || text == "no";
    const bool is_known = mode == "fp" || mode == "dwarf" || mode == "lbr";
    if (!is_none && (!is_known || (mode != text && !ParseCount(size).ok())))
      return Fail("--call-graph has no \"{}\". It takes fp, dwarf, lbr or none.", text);
    const bool sets_frames = is_none || (mode == "fp" && !size.empty());
    if (sets_frames && view.max_stack)
      return Fail("--call-graph {} and --max-stack both limit the frames. Keep one.", text);
    if (sets_frames) {
      PMUD_ASSIGN(view.max_stack,
                  ParseWithin("--call-graph", is_none ? "0" : size, kCount, 0, kMaxStackFrames));
    }
    if (!is_none) view.wants_stacks = true;
  }
  if (!view.wants_stacks) return Ok{};
  if (view.max_stack == 0U) return Fail("-g asks for stacks, and 0 frames leave none. Keep one.");
  if (view.totals && !arguments.is(CommandName::kOpenCl) && !arguments.is_analysis()) {
    view.by.stack = true;
    view.has_keys = true;
  }
  return Ok{};
}

Result<> ReadView(const Arguments& arguments, ViewOptions& view) {
  using enum CommandName;
  if (arguments.format) {
    PMUD_ASSIGN(view.format, FormatNamed(*arguments.format));
  }
  PMUD_ASSIGN(const std::vector<std::string> keys, ListItems("--by", arguments.by));
  view.by = GroupByOf(keys);
  view.has_keys = !keys.empty();
  view.why = arguments.why;
  view.time_of_day = arguments.time_of_day;
  // A diff shows two traces, whose times have nothing to do with each other.
  if (arguments.is(kDiff)) view.format.has_timeline = false;
  // With -n the kernel adds nothing up, and each hit comes with its time.
  if (view.format.has_timeline && PlansProbes(arguments) && !arguments.detach && !view.max_samples)
    view.slice_ns = kLiveSliceNs;
  if (arguments.is(kTop) && RowOf(view.format).shows_intervals) {
    if (view.interval_ns == 0) view.interval_ns = kNsPerSecond;
    view.is_top = view.format.is_text() || view.format.name == "stat";
  }
  const bool option_asks_for_totals =
      view.has_keys || !view.sum.empty() || view.slowest > 0 || view.interval_ns > 0;
  const bool command_shows_totals =
      arguments.is(kStat) || arguments.is(kTop) || arguments.is(kDiff);
  view.totals = option_asks_for_totals || command_shows_totals || view.format.shows_only_totals();
  if (view.top_rows > 0 && !arguments.is_analysis()) view.totals = true;
  PMUD_TRY(ReadCallGraph(arguments, view));
  // The tree is worked out from each call, even for stat.
  if (view.format.is_call_tree()) view.totals = false;
  if (arguments.is(kOpenCl) && !view.max_stack)
    view.max_stack = arguments.stack || view.wants_stacks ? kDefaultMaxStack : 0;
  return Ok{};
}

Result<> ReadEngine(const Arguments& arguments, RequestOptions& request) {
  const bool prefers_patches = arguments.fast || arguments.is_analysis();
  const std::string name = arguments.engine.value_or(prefers_patches ? "patch" : "uprobe");
  if (name != "patch" && name != "uprobe")
    return Fail("--engine has no \"{}\". It takes uprobe or patch.", name);
  if (arguments.fast && name != "patch")
    return Fail("--fast means --engine patch, and so contradicts --engine {}. Keep one.", name);
  request.engine = name == "patch" ? pb::ENGINE_PATCH : pb::ENGINE_UPROBE;
  return Ok{};
}

// Stacks would take much of what --fast saves, so there they must be asked for.
void ChooseScreen(OptionValues& values) {
  ViewOptions& view = values.view;
  view.has_screen = view.is_top && values.output.empty() && Screen::IsAvailable();
  const bool wants_stacks =
      view.max_stack ? *view.max_stack > 0 : values.request.engine != pb::ENGINE_PATCH;
  view.opens_to_stacks = view.has_screen && wants_stacks && !view.by.stack;
}

Result<> ReadEvents(const Arguments& arguments, RequestOptions& request) {
  if (arguments.events.empty()) {
    const bool shows_hits = arguments.is(CommandName::kProbe) || arguments.is(CommandName::kRecord);
    // Counters are read at every context switch of the machine, and --why tells the CPU time
    // anyway.
    request.default_events = shows_hits && request.engine != pb::ENGINE_PATCH && !arguments.why;
    return Ok{};
  }
  PMUD_ASSIGN(std::vector<std::string> events, ListItems("-e", arguments.events));
  const size_t nones = std::erase(events, "none");
  if (nones > 0 && !events.empty())
    return Fail("-e has both none and {}. Keep one.", events.front());
  if (events.size() > kMaxCounters)
    return Fail("-e has {} events, and the limit is {}.", events.size(), kMaxCounters);
  // Protobuf insists that a string be UTF-8.
  for (const std::string& event : events) request.events.push_back(Printable(event));
  return Ok{};
}

std::string SocketOf(const Arguments& arguments) {
  if (!arguments.socket.empty()) return arguments.socket;
  const char* from_environment = std::getenv("PMUD_SOCKET");
  return from_environment != nullptr ? from_environment : "";
}

// Fills in the fields that need no parsing.
OptionValues PlainValuesOf(const Arguments& arguments) {
  return {.socket = SocketOf(arguments),
          .output = arguments.output == "-" ? "" : arguments.output,
          .targets = {.command = arguments.target_command,
                      .cgroup = arguments.cgroup,
                      .containers = arguments.containers,
                      .pods = arguments.pods,
                      .follow = arguments.follow},
          .specs = {.specs = arguments.specs,
                    .captures = arguments.captures,
                    .all_args = arguments.all_args,
                    .uretprobe = arguments.uretprobe,
                    .until = arguments.until,
                    .under = arguments.under},
          .request = {.returns = arguments.returns || arguments.uretprobe || arguments.why ||
                                 !arguments.until.empty(),
                      .detach = arguments.detach,
                      .invocation = arguments.invocation},
          .view = {.sum = arguments.sum,
                   .weight = arguments.weight,
                   .no_inline = arguments.no_inline,
                   .native = arguments.native,
                   .dump_folder = arguments.dump},
          .flight_recorder = {.trigger = arguments.trigger}};
}

}  // namespace

Result<OptionValues> ReadOptionValues(const Arguments& arguments) {
  OptionValues values = PlainValuesOf(arguments);
  if (arguments.is(CommandName::kLeaks)) values.request.subject = kLeaksSubject;
  if (arguments.is(CommandName::kLocks)) values.request.subject = kLocksSubject;
  PMUD_TRY(ReadOperands(arguments, values));
  PMUD_TRY(ReadNumbers(arguments, values));
  PMUD_TRY(ReadView(arguments, values.view));
  if (values.view.format.is_call_tree()) values.request.returns = true;
  PMUD_TRY(ReadValueOptions(arguments, values));
  PMUD_TRY(ReadEngine(arguments, values.request));
  ChooseScreen(values);
  PMUD_TRY(ReadEvents(arguments, values.request));
  PMUD_TRY(ReadTargets(arguments, values));
  PMUD_TRY(ReadTreeAndPairOptions(arguments, values));
  return values;
}

}  // namespace pmud
