#include "client/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "client/option_values.h"
#include "common/near_matches.h"

namespace pmud {
namespace {

struct CommandHelp {
  Command command;
  const char* name;
  const char* summary;
  const char* examples;
};

constexpr std::array<CommandHelp, 9> kCommands{{
    {Command::kProbe, "probe", "Print each hit",
     "  pmuclient probe libc:inet_pton -- ping -6 -c 1 ::1\n"
     "  pmuclient probe './server:parse_*' -p 4242 -n 10 -e page-faults --format json\n"
     "  pmuclient probe libc:read -p 4242 -r --slower-than 2ms -a fd=arg0:int -a "
     "data=arg1:bytes[retval]"},
    {Command::kRecord, "record", "Save each hit",
     "  pmuclient record libc:malloc -o malloc.pmud -p 4242 -d 5s\n"
     "  pmuclient record libc:malloc -o malloc.pmud --sample 1/100 --follow -- make"},
    {Command::kStat, "stat", "Count hits in the kernel",
     "  pmuclient stat 'libsqlite3:sqlite3_*' -- sqlite3 db .dump\n"
     "  pmuclient stat libc:malloc -a size=arg0:u64 --sum size --by stack -p 4242 -d 10s\n"
     "  pmuclient stat ./server:handle -r --args --slowest 5 -p 4242"},
    {Command::kTop, "top", "As stat, drawn again every second",
     "  pmuclient top 'libc:*alloc' -r -p 4242"},
    {Command::kReplay, "replay", "Show a recording; needs no root and no daemon",
     "  pmuclient replay malloc.pmud --format perf --no-inline --max-stack 3\n"
     "  pmuclient replay malloc.pmud --format stat --by caller"},
    {Command::kList, "list", "Print what can be probed, one SPEC a line",
     "  pmuclient list 'libc:inet_*'\n"
     "  pmuclient list './server:usdt:*' --long"},
    {Command::kExplain, "explain", "Show each site, its cost, and what it will miss",
     "  pmuclient explain libc:memcpy\n"
     "  pmuclient explain ./server:parser.c:120 -a row"},
    {Command::kEvents, "events", "Print the counters that this machine has",
     "  pmuclient events '*miss*'"},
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
  AddRepeatable(app, "--if", texts.filters, "Keep only these hits: 'n > 4096 && comm == \"ping\"'")
      ->type_name("EXPR");
}

void AddTraceOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("--slower-than", texts.slower_than,
                 "With -r, keep only the calls that take longer")
      ->type_name("TIME");
  app.add_flag("-f,--follow", options.follow, "Also trace the target's descendants");
  app.add_option("-d,--duration", texts.duration, "Stop after so long: 500ms, 5s, 2m")
      ->type_name("TIME");
  AddRepeatable(app, "-e,--event,--events", texts.events,
                "Counters as pmuclient events lists them, or none. Default for probe and record: "
                "cycles,instructions, or task-clock,page-faults without a PMU")
      ->type_name("EVENT,...");
  app.add_option("--buffer", texts.buffer, "The ring between kernel and daemon. Default: 32M")
      ->type_name("SIZE");
  app.add_option("--sample", texts.sample, "Keep one in N hits of each function")->type_name("1/N");
  app.add_option("--max-rate", texts.max_rate,
                 "Detach a function's probe at more hits a second than this")
      ->type_name("RATE");
}

void AddStackOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("-n,--count", texts.count, "Stop after so many samples")->type_name("COUNT");
  app.add_option("--max-stack", texts.max_stack,
                 "Frames a hit, inlined ones counted; 0 for none. Default: 127")
      ->type_name("N");
  app.add_flag("--no-inline", options.view.no_inline, "Omit inlined frames");
}

void AddViewOptions(CLI::App& app, Options& options, OptionTexts& texts) {
  app.add_option("--format", texts.format, "text (default), json, perf, stat or folded")
      ->type_name("F");
  AddRepeatable(app, "--by", texts.by,
                "Show totals, by function and by stack, caller, pid, comm or a captured value")
      ->type_name("KEY,...");
  app.add_option("--sum", options.view.sum, "Add up a captured value")->type_name("NAME");
  app.add_option("--slowest", texts.slowest, "Show the slowest calls beneath the totals")
      ->type_name("N");
}

void AddOptions(CLI::App& app, Command command, Options& options, OptionTexts& texts) {
  const bool traces = command == Command::kProbe || command == Command::kRecord ||
                      command == Command::kStat || command == Command::kTop;
  const bool explains = command == Command::kExplain;

  if (command == Command::kReplay) {
    app.add_option("FILE", options.recording, "A recording, or - for standard input")
        ->type_name("")
        ->required();
  }
  if (command == Command::kList) {
    app.add_option("SPEC", options.specs, "FILE:WHERE, or FILE for its functions and markers")
        ->type_name("");
    app.add_flag("-l,--long", options.with_details,
                 "Add a tab and a remark, such as a marker's arguments");
  }
  if (command == Command::kEvents)
    app.add_option("GLOB", options.glob, "Only those that match")->type_name("");
  if (command == Command::kEvents || explains)
    app.add_option("--format", texts.format, "text (default) or json")->type_name("F");
  if (command == Command::kTop)
    app.add_option("-i,--interval", texts.interval, "Default: 1s")->type_name("TIME");
  if (traces || explains) AddSiteOptions(app, options, texts);
  if (traces || explains || command == Command::kList) {
    AddRepeatable(app, "-p,--pid", texts.pids,
                  "This process and its threads; repeatable. Default: every process")
        ->type_name("PID");
    app.add_option("--cgroup", options.cgroup,
                   "The processes of this cgroup, and of those below it")
        ->type_name("PATH");
  }
  if (traces) AddTraceOptions(app, options, texts);
  if (traces || command == Command::kReplay) AddStackOptions(app, options, texts);
  if (command == Command::kRecord) {
    app.add_option("-o,--output", options.output,
                   "The recording, or -. An earlier one moves to FILE.old")
        ->type_name("FILE")
        ->required();
  } else {
    if (traces || command == Command::kReplay) AddViewOptions(app, options, texts);
    app.add_option("-o,--output", options.output, "Write here, not to stdout")->type_name("FILE");
  }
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

}  // namespace

Result<std::optional<Options>> ParseCommandLine(std::vector<std::string> arguments) {
  Options options;
  OptionTexts texts;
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
  PMUD_TRY(ApplyOptionTexts(texts, options));
  return std::optional(std::move(options));
}

}  // namespace pmud
