#include "client/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "client/cli/option_values.h"
#include "client/output/output.h"
#include "common/near_matches.h"

namespace pmud {
namespace {

struct CommandHelp {
  Command command;
  const char* name;
  const char* summary;
  const char* examples;
};

constexpr std::array<CommandHelp, 14> kCommands{{
    {Command::kProbe, "probe", "Print each hit",
     "  pmuclient probe libc:inet_pton -- ping -6 -c 1 ::1\n"
     "  pmuclient probe './server:parse_*' -p 4242 -n 10 -e page-faults --format json\n"
     "  pmuclient probe libc:read -p 4242 -r --slower-than 2ms -a fd=arg0:int -a "
     "data=arg1:bytes[retval]"},
    {Command::kRecord, "record", "Save each hit",
     "  pmuclient record libc:malloc -o malloc.pmud -p 4242 -d 5s\n"
     "  pmuclient record libc:malloc -o malloc.pmud --sample 1/100 --follow -- make\n"
     "  pmuclient record ./server:handle -r -o slow.pmud -p 4242 --last 10s --trigger 'duration > "
     "1s'"},
    {Command::kStat, "stat", "Count hits in the kernel",
     "  pmuclient stat 'libsqlite3:sqlite3_*' -- sqlite3 db .dump\n"
     "  pmuclient stat libc:malloc -a size=arg0:u64 --sum size --by stack -p 4242 -d 10s\n"
     "  pmuclient stat ./server:handle -r --args --slowest 5 -p 4242"},
    {Command::kTop, "top", "As stat, drawn again every second",
     "  pmuclient top 'libc:*alloc' -r -p 4242"},
    {Command::kOpenCl, "opencl", "Show OpenCL programs, kernel launches, transfers and waits",
     "  pmuclient opencl --device-time -- clpeak --kernel-latency\n"
     "  pmuclient opencl --dump programs --record run.pmud -p 4242"},
    {Command::kReplay, "replay", "Show a recording; needs no root and no daemon",
     "  pmuclient replay malloc.pmud --format perf --no-inline --max-stack 3\n"
     "  pmuclient replay malloc.pmud --format stat --by caller --if 'size > 4K' --from 2s\n"
     "  pmuclient replay web-*.pmud --format flamegraph -o fleet.html\n"
     "  pmuclient replay malloc.pmud --info"},
    {Command::kDiff, "diff", "Show what changed between two recordings",
     "  pmuclient diff before.pmud after.pmud\n"
     "  pmuclient diff before.pmud after.pmud --format flamegraph --weight time -o diff.html"},
    {Command::kList, "list", "Print what can be probed, one SPEC a line",
     "  pmuclient list 'libc:inet_*'\n"
     "  pmuclient list './server:usdt:*' --long"},
    {Command::kExplain, "explain", "Show each site, its cost, and what it will miss",
     "  pmuclient explain libc:memcpy\n"
     "  pmuclient explain ./server:parser.c:120 -a row"},
    {Command::kEvents, "events", "Print the counters that this machine has",
     "  pmuclient events '*miss*'"},
    {Command::kSessions, "sessions", "Print your sessions; for root, everyone's",
     "  pmuclient sessions --format json"},
    {Command::kAttach, "attach",
     "Watch a session that was started with --detach; Ctrl-C leaves it running",
     "  pmuclient attach 7\n"
     "  pmuclient attach 7 --format stat --by caller"},
    {Command::kStop, "stop", "End a session, and show what it has kept",
     "  pmuclient stop 7\n"
     "  pmuclient stop 7 --quiet --record run.pmud"},
    {Command::kDoctor, "doctor", "Try each feature, and name each fix", "  sudo pmuclient doctor"},
}};

constexpr const char* kSpecHelp =
    "FILE:WHERE. FILE is a path, a library (libc, libc.so.6) or a command. WHERE is a function, a "
    "glob, FUNCTION+OFFSET, an address, SOURCE:LINE or usdt:PROVIDER:NAME";

// Takes one word each time that it is given, so that a SPEC after it is not swallowed.
CLI::Option* AddRepeatable(CLI::App& app, const char* names, std::vector<std::string>& values,
                           const std::string& help) {
  return app.add_option(names, values, help)->expected(1)->take_all()->allow_extra_args(false);
}

void AddSiteOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("SPEC", options.specs, kSpecHelp)->type_name("");
  app.add_flag("-r,--return", options.returns,
               "One sample a call, with its duration and return value");
  app.add_flag(
      "--uretprobe", options.uretprobe,
      "As -r, but cheaper. It breaks programs that throw or switch stacks in the function");
  app.add_option("--until", options.until, "As -r, from a marker to this one")->type_name("MARKER");
  AddRepeatable(app, "-a,--arg", options.captures,
                "Capture a value: n=arg0:u64, s=arg1:str, req->id, out=arg1:str@return")
      ->type_name("NAME=EXPR:TYPE");
  app.add_flag("--args", options.all_args, "Capture every parameter, by the debug info");
  app.add_option("--max-bytes", texts.max_bytes,
                 "Cut a captured string or buffer here. Default: 1M")
      ->type_name("SIZE");
}

void AddSessionOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_flag("-f,--follow", options.follow, "Also trace the target's descendants");
  app.add_option("--buffer", texts.buffer,
                 "The ring between kernel and daemon. Default: 32M, or 64M for opencl")
      ->type_name("SIZE");
}

void AddTraceOptions(CLI::App& app, OptionTexts& texts) {
  AddRepeatable(app, "-e,--event,--events", texts.events,
                "Counters as pmuclient events lists them, or none. Default for probe and record: "
                "cycles,instructions, or task-clock,page-faults without a PMU")
      ->type_name("EVENT,...");
  app.add_option("--sample", texts.sample, "Keep one in N hits of each function")->type_name("1/N");
  app.add_option("--max-rate", texts.max_rate,
                 "Detach a function's probe at more hits a second than this")
      ->type_name("RATE");
}

void AddViewOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  AddRepeatable(
      app, "--by", texts.by,
      "Show totals, by function and by stack, caller, pid, comm, host or a captured value")
      ->type_name("KEY,...");
  app.add_option("--sum", options.view.sum, "Add up a captured value")->type_name("NAME");
  app.add_option("--weight", options.view.weight,
                 "What a stack's width stands for: calls, time, a counter, or the value of --sum")
      ->type_name("NAME");
  if (app.get_name() == "diff") return;
  app.add_option("--slowest", texts.slowest, "Show the slowest calls beneath the totals")
      ->type_name("N");
}

void AddDetachOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_flag("--detach", options.detach,
               "Leave the session running in the daemon, and print its ID");
  app.add_option("--backlog", texts.backlog,
                 "With --detach, how much of the latest to keep. Default: 32M")
      ->type_name("SIZE");
}

void AddAttachOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("ID", texts.session, "As pmuclient sessions shows it")->type_name("");
  app.add_option("--record", options.recording, "Also save it, for replay")->type_name("FILE");
  app.add_flag("-q,--quiet", options.is_quiet, "Show only the summary");
}

void AddRecordOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("-o,--output", options.output,
                 "The recording, or -. An earlier one moves to FILE.old")
      ->type_name("FILE")
      ->required();
  app.add_option("--last", texts.last,
                 "Keep only so much, in memory, and write it at SIGUSR1 and at the end")
      ->type_name("TIME");
  app.add_option("--trigger", options.window.trigger,
                 "With --last, also write when a sample matches this")
      ->type_name("EXPR");
  app.add_option("--window-size", texts.window_size,
                 "With --last, the most memory to use. Default: 256M")
      ->type_name("SIZE");
}

void AddReplayOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  const bool is_diff = app.get_name() == "diff";
  app.add_option("FILE", options.replay.recordings,
                 is_diff ? "The earlier recording, and the later"
                         : "A recording, or - for standard input. Several are merged")
      ->type_name("");
  app.add_option("--from", texts.from,
                 "Begin so long after the start, or at @SECONDS as samples show them")
      ->type_name("TIME");
  app.add_option("--to", texts.to, "End there")->type_name("TIME");
  if (is_diff) return;
  app.add_flag("--info", options.replay.info, "Say where and how it was made, and what it holds");
  app.add_flag("--realtime", options.replay.realtime, "Play at the recorded pace");
}

void AddOpenClOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("--library", options.opencl.library,
                 "A vendor's library that is used without the loader")
      ->type_name("PATH");
  app.add_flag("--device-time", options.opencl.device_time,
               "Add the device's times, through an OpenCL layer. Needs -- COMMAND");
  app.add_flag("--stack", texts.wants_stack, "Show the host's stack at each call");
  app.add_flag("--lookups", options.opencl.lookups, "Show what is asked of dlsym");
  app.add_option("--record", options.recording, "Also save the run, for replay")->type_name("FILE");
}

const char* FormatsOf(Command command) {
  switch (command) {
    case Command::kEvents:
    case Command::kExplain:
    case Command::kSessions:
      return "text (default) or json";
    case Command::kOpenCl:
      return "text (default), json, stat or perfetto";
    case Command::kDiff:
      return "text (default), json, folded or flamegraph";
    default:
      return "text (default), json, perf, stat, folded, flamegraph, pprof or perfetto";
  }
}

void AddOptions(CLI::App& app, Command command, Options& options, OptionTexts& texts) {
  using enum Command;
  const auto is = [command](auto... commands) { return ((command == commands) || ...); };
  const bool probes = is(kProbe, kRecord, kStat, kTop);
  const bool replays = is(kReplay, kDiff);

  const bool watches = is(kAttach, kStop);
  const bool has_targets = !watches && !is(kEvents, kDoctor, kSessions);
  if (watches) AddAttachOptions(app, options, texts);
  if (is(kList)) {
    app.add_option("SPEC", options.specs, "FILE:WHERE, or FILE for its functions and markers")
        ->type_name("");
    app.add_flag("-l,--long", options.with_details,
                 "Add a tab and a remark, such as a marker's arguments");
  }
  if (is(kEvents)) app.add_option("GLOB", options.glob, "Only those that match")->type_name("");
  if (is(kTop)) app.add_option("-i,--interval", texts.interval, "Default: 1s")->type_name("TIME");
  if (is(kOpenCl)) AddOpenClOptions(app, options, texts);
  if (replays) AddReplayOptions(app, options, texts);
  if (is(kOpenCl, kReplay)) {
    app.add_option("--dump", options.view.dump_folder,
                   "Save each OpenCL program and its build options here")
        ->type_name("DIR");
  }
  if (probes || is(kExplain)) AddSiteOptions(app, options, texts);
  if (probes || replays || is(kExplain)) {
    AddRepeatable(app, "--if", texts.filters,
                  "Keep only these hits: 'n > 4096 && comm == \"ping\"'")
        ->type_name("EXPR");
  }
  if (probes || replays) {
    app.add_option(
           "--slower-than", texts.slower_than,
           "With -r, keep only the calls that take longer, or have been in progress so long")
        ->type_name("TIME");
    app.add_option("-n,--count", texts.count, "Stop after so many samples")->type_name("COUNT");
  }
  if (has_targets) {
    AddRepeatable(app, "-p,--pid", texts.pids,
                  "This process and its threads; repeatable. Default: every process")
        ->type_name("PID");
  }
  if (has_targets && !replays) {
    app.add_option("--cgroup", options.cgroup,
                   "The processes of this cgroup, and of those below it")
        ->type_name("PATH");
  }
  if (probes || is(kOpenCl)) AddSessionOptions(app, options, texts);
  if (probes) AddTraceOptions(app, texts);
  if (is(kProbe, kRecord, kStat)) AddDetachOptions(app, options, texts);
  if (probes || replays || is(kOpenCl)) {
    app.add_option("-d,--duration", texts.duration, "Stop after so long: 500ms, 5s, 2m")
        ->type_name("TIME");
  }
  if (probes || replays || watches || is(kOpenCl)) {
    app.add_option("--max-stack", texts.max_stack,
                   "Frames a hit, inlined ones counted; 0 for none. Default: 127")
        ->type_name("N");
    app.add_flag("--no-inline", options.view.no_inline, "Omit inlined frames");
  }
  if (is(kRecord)) return AddRecordOptions(app, options, texts);
  if (!is(kList, kDoctor))
    app.add_option("--format", texts.format, FormatsOf(command))->type_name("F");
  if (probes || replays || watches) AddViewOptions(app, options, texts);
  app.add_option("-o,--output", options.output, "Write here, not to stdout")->type_name("FILE");
}

// The first word that is neither an option nor --socket's value.
Result<> CheckCommandName(const std::vector<std::string>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--socket") ++i;
    if (word == "--socket" || word.starts_with("--socket=")) continue;
    if (word.starts_with('-')) return Ok{};
    NearMatches near(word);
    for (const CommandHelp& command : kCommands) {
      if (word == command.name) return Ok{};
      near.Consider(command.name);
    }
    return Fail("there is no command \"{}\". {}", word, near.Suggestion("See pmuclient --help."));
  }
  return Fail("a command is missing. Try pmuclient probe libc:inet_pton, or see pmuclient --help.");
}

Error UnknownWord(const CLI::App& app, const std::string& word) {
  NearMatches near(word.substr(0, word.find('=')));
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) near.Consider("--" + name);
  }
  return Fail(
      "{} does not take \"{}\". {}", app.get_name(), word,
      near.Suggestion(fmt::format("See pmuclient {}--help.",
                                  app.get_parent() != nullptr ? app.get_name() + " " : "")));
}

// An empty value, as from an unset variable of the shell, would pass for an absent option.
Result<> CheckNoValueIsEmpty(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const bool takes_value = option->nonpositional() && option->get_expected_min() > 0;
    if (takes_value && std::ranges::count(option->results(), "") > 0)
      return Fail("{} has an empty value. Give it one, or leave it out.", option->get_name());
  }
  return Ok{};
}

}  // namespace

Result<std::optional<Options>> ParseCommandLine(std::vector<std::string> arguments) {
  Options options;
  OptionTexts texts;
  options.invocation = arguments;
  options.invocation.insert(options.invocation.begin(), "pmuclient");
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (dashes != arguments.end()) {
    options.target_command.assign(std::next(dashes), arguments.end());
    if (options.target_command.empty()) return Fail("a COMMAND is missing after --.");
    arguments.erase(dashes, arguments.end());
  }
  PMUD_TRY(CheckCommandName(arguments));

  CLI::App app("Traces functions of running programs, with their stacks and counters.",
               "pmuclient");
  app.set_version_flag("--version", "pmuclient " PMUD_VERSION);
  app.allow_extras()->require_subcommand(0, 1);
  std::string examples = "Examples:";
  const auto add_socket = [&](CLI::App& to) {
    to.add_option("--socket", options.socket,
                  "The daemon's socket. Default: $PMUD_SOCKET, then /run/pmud/pmud.sock")
        ->type_name("PATH");
  };
  add_socket(app);
  for (const CommandHelp& help : kCommands) {
    CLI::App& command = *app.add_subcommand(help.name, help.summary);
    AddOptions(command, help.command, options, texts);
    add_socket(command);
    command.footer(fmt::format("Examples:\n{}", help.examples));
    command.preparse_callback([&options, &help](size_t) { options.command = help.command; });
    const std::string_view all = help.examples;
    examples += fmt::format("\n{}", all.substr(0, all.find('\n')));
  }
  app.footer(examples + "\n\nWords after -- are a command to start and trace.");

  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) return Fail("{}. See pmuclient --help.", error.what());
    app.exit(error);
    return std::optional<Options>();
  }
  if (!app.remaining().empty() || app.get_subcommands().empty()) {
    return UnknownWord(app, app.remaining().empty() ? "" : app.remaining().front());
  }
  const CLI::App& command = *app.get_subcommands().front();
  if (!command.remaining().empty()) return UnknownWord(command, command.remaining().front());
  PMUD_TRY(CheckNoValueIsEmpty(app));
  PMUD_TRY(CheckNoValueIsEmpty(command));
  PMUD_TRY(ApplyOptionTexts(texts, options));
  // It is no error, because wrappers give it to every command.
  if (options.reads_recordings() && command.count("--socket") > 0)
    Say(fmt::format("{} uses no daemon, so it has no use for --socket.", command.get_name()));
  return std::optional(std::move(options));
}

}  // namespace pmud
