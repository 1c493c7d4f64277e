#include "client/cli/syntax/commands.h"

#include <array>

namespace pmud {
namespace {

// Declares the options of one command, and binds each to its field of Arguments. --help lists them
// in the order in which they are added.
class OptionAdder {
 public:
  OptionAdder(CLI::App& app, Arguments& arguments, std::string all_formats)
      : app_(app), arguments_(arguments), all_formats_(std::move(all_formats)) {}

  // Also for stat.
  void ForProbe() {
    AddTracing();
    AddDetach();
    AddDuration();
    AddView();
    AddInterval();
  }

  void ForTop() {
    Add("-i,--interval", "TIME", arguments_.interval, "Default: 1s");
    AddTracing();
    AddDuration();
    AddView();
  }

  void ForRecord() {
    AddTracing();
    AddDetach();
    AddDuration();
    AddStacks();
    Add("-o,--output", "FILE", arguments_.output,
        "The recording, or -. An earlier one moves to FILE.old")
        ->required();
    Add("--last", "TIME", arguments_.last,
        "Keep only so much, in memory, and write it at SIGUSR1 and at the end");
    Add("--trigger", "EXPR", arguments_.trigger,
        "With --last, also write when a sample matches this");
    Add("--window-size", "SIZE", arguments_.window_size,
        "With --last, the most memory to use. Default: 256M");
  }

  void ForOpenCl() {
    Add("--library", "PATH", arguments_.library,
        "A vendor's library that is used without the loader");
    AddFlag("--device-time", arguments_.device_time,
            "Add the device's times, through an OpenCL layer. Needs -- COMMAND");
    AddFlag("--stack", arguments_.stack, "Show the host's stack at each call");
    AddFlag("--lookups", arguments_.lookups, "Show what is asked of dlsym");
    Add("--record", "FILE", arguments_.record, "Also save the run, for replay");
    AddDump();
    AddTargets();
    AddFollowAndBuffer();
    AddDuration();
    AddStacks();
    AddFormat("text (default), json, stat or perfetto");
    AddTimeOfDay();
    AddOutput();
  }

  void ForLeaks() {
    AddOlderThan();
    AddAnalysis("an allocator", "bytes (default) or blocks");
  }

  void ForLocks() { AddAnalysis("lock functions", "time (default) or waits"); }

  void ForReplay() {
    AddOperand("FILE", arguments_.recordings,
               "A recording, or - for standard input. Several are merged");
    AddTimeRange();
    AddFlag("--info", arguments_.info, "Say where and how it was made, and what it holds");
    AddFlag("--realtime", arguments_.realtime, "Play at the recorded pace");
    AddWhy("Fail unless it was recorded with --why, which is otherwise shown if it is there");
    AddDump();
    AddOlderThan();
    AddSelection();
    AddPids();
    AddDuration();
    AddView();
    AddInterval();
  }

  void ForDiff() {
    AddOperand("FILE", arguments_.recordings, "The earlier recording, and the later");
    AddTimeRange();
    AddSelection();
    AddPids();
    AddDuration();
    AddStacks();
    AddFormat("text (default), json, csv, folded or flamegraph");
    AddTotals();
    AddRepeatable("--fail-if", "RULE", arguments_.fail_if,
                  "Exit with 4 if a function changed so, by more than the noise: 'p99 > +10%'");
    AddOutput();
  }

  void ForList() {
    AddOperand("SPEC", arguments_.specs,
               "FILE:WHERE, or FILE for its functions and markers. With none, the target's files");
    AddFileOfSpecs();
    AddFlag("-l,--long", arguments_.long_list,
            "Add a tab and details, such as a function's parameters");
    AddTargets();
    AddOutput();
  }

  void ForExplain() {
    AddSpecs();
    AddEngine();
    AddFilter();
    AddTargets();
    AddTextOrJsonOutput();
  }

  void ForEvents() {
    AddOperand("GLOB", arguments_.glob, "Only those that match");
    AddTextOrJsonOutput();
  }

  void ForSessions() { AddTextOrJsonOutput(); }

  // Also for stop.
  void ForAttach() {
    AddOperand("ID", arguments_.session, "As pmuclient sessions shows it");
    Add("--record", "FILE", arguments_.record, "Also save it, for replay");
    AddFlag("-q,--quiet", arguments_.quiet, "Show only the summary");
    AddView();
  }

  void ForDoctor() { AddOutput(); }

  void ForClean() { AddOperand("PID", arguments_.pids, "The processes"); }

  void AddSocket() {
    Add("--socket", "PATH", arguments_.socket,
        "The daemon's socket. Default: $PMUD_SOCKET, then /run/pmud/pmud.sock");
  }

 private:
  template <typename T>
  CLI::Option* Add(const char* names, const char* value_name, T& field, const std::string& help) {
    return app_.add_option(names, field, help)->type_name(value_name);
  }

  template <typename T>
  void AddOperand(const char* name, T& field, const char* help) {
    Add(name, "", field, help);
  }

  void AddFlag(const char* names, bool& field, const char* help) {
    app_.add_flag(names, field, help);
  }

  // The option takes one word each time that it is given, so that it does not swallow a SPEC that
  // follows it.
  void AddRepeatable(const char* names, const char* value_name, Arguments::Texts& field,
                     const char* help) {
    Add(names, value_name, field, help)->expected(1)->take_all()->allow_extra_args(false);
  }

  // What probe, record, stat and top have in common.
  void AddTracing() {
    AddSpecs();
    AddEngine();
    AddSelection();
    AddTargets();
    AddFollowAndBuffer();
    AddRepeatable("-e,--event,--events", "EVENT,...", arguments_.events,
                  "Counters as pmuclient events lists them, or none. Default for probe and record: "
                  "cycles,instructions, or task-clock,page-faults without a PMU");
    Add("--sample", "1/N", arguments_.sample, "Keep one in N hits of each function");
    Add("--max-rate", "RATE", arguments_.max_rate,
        "Detach a function's probe at more hits a second than this");
  }

  void AddSpecs() {
    AddOperand(
        "SPEC", arguments_.specs,
        "FILE:WHERE. FILE is a path, a library (libc, libc.so.6), a command or a glob, and "
        "may be left out if there is a target. WHERE is a function, a glob, FUNCTION+OFFSET, "
        "an address, SOURCE:LINE or usdt:PROVIDER:NAME. The forms of bpftrace and perf work too");
    AddFileOfSpecs();
    AddFlag("-r,--return", arguments_.returns,
            "One sample a call, with its duration and return value");
    AddWhy("As -r, and say where each call's time went: waiting, for what and whom, or running");
    AddFlag("--uretprobe", arguments_.uretprobe,
            "As -r, but cheaper. It breaks programs that throw or switch stacks in the function");
    Add("--until", "SPEC", arguments_.until,
        "As -r, but from each hit to the next hit of this SPEC in the same thread");
    Add("--key", "EXPR", arguments_.key, "With --until, pair by this value, across threads");
    Add("--until-key", "EXPR", arguments_.until_key,
        "That value at the SPEC of --until. Default: as --key");
    AddRepeatable("-a,--arg", "NAME=EXPR:TYPE", arguments_.captures,
                  "Capture a value: n=arg0:u64, s=arg1:str, req->id, out=arg1:str@return");
    AddFlag("--args", arguments_.all_args, "Capture every parameter, by the debug info");
    Add("--max-bytes", "SIZE", arguments_.max_bytes,
        "Cut a captured string or buffer here. Default: 1M");
  }

  void AddWhy(const char* help) { AddFlag("--why", arguments_.why, help); }

  void AddFileOfSpecs() {
    Add("-x,--exec", "FILE", arguments_.file_of_specs, "The FILE of each SPEC that has none");
  }

  void AddEngine() {
    AddFlag(
        "--fast", arguments_.fast,
        "Patch the target's code, so that a hit does not trap. The default is then no counters");
    Add("--engine", "NAME", arguments_.engine, "uprobe (default), or patch, which is --fast");
  }

  void AddFilter() {
    AddRepeatable("--if", "EXPR", arguments_.filters,
                  "Keep only these hits: 'n > 4096 && comm == \"ping\"'");
    AddRepeatable("--under", "SPEC", arguments_.under,
                  "Keep only the hits made while a call of this function is in progress");
  }

  void AddSelection() {
    AddFilter();
    Add("--slower-than", "TIME", arguments_.slower_than,
        "With -r, keep only the calls that take longer, or have been in progress so long");
    Add("-n,--count", "COUNT", arguments_.count, "Stop after so many samples");
  }

  void AddPids() {
    AddRepeatable("-p,--pid", "PID", arguments_.pids,
                  "This process, or each of this name; repeatable");
  }

  void AddTargets() {
    AddPids();
    Add("--cgroup", "PATH", arguments_.cgroup,
        "The processes of this cgroup, and of those below it");
    AddRepeatable("--container", "NAME", arguments_.containers,
                  "The processes of this container, by its name or id; repeatable");
    AddRepeatable("--pod", "NAMESPACE/NAME", arguments_.pods,
                  "The processes of this pod, which runs on this machine; repeatable");
    AddRepeatable("--debug-dir", "DIR", arguments_.debug_folders,
                  "Look for debug files here too; repeatable");
  }

  void AddFollowAndBuffer() {
    AddFlag("-f,--follow", arguments_.follow, "Also trace the target's descendants");
    Add("--buffer", "SIZE", arguments_.buffer,
        "The room for hits that wait for the daemon. Default: 32M, 64M for opencl, 256M with "
        "--fast");
  }

  void AddDetach() {
    AddFlag("--detach", arguments_.detach,
            "Leave the session running in the daemon, and print its ID");
    Add("--backlog", "SIZE", arguments_.backlog,
        "With --detach, how much of the latest to keep. Default: 32M");
  }

  void AddDuration() {
    Add("-d,--duration", "TIME", arguments_.duration, "Stop after so long: 500ms, 5s, 2m");
  }

  void AddTimeRange() {
    Add("--from", "TIME", arguments_.from,
        "Begin so long after the start, at @SECONDS as samples show them, or at 14:03:07.25");
    Add("--to", "TIME", arguments_.to, "End there");
  }

  void AddInterval() {
    Add("-i,--interval", "TIME", arguments_.interval, "Show totals for each interval: 100ms, 1s");
  }

  void AddTimeOfDay() {
    AddFlag("-t,--time-of-day", arguments_.time_of_day,
            "Show times as a log does, in the zone of $TZ");
  }

  void AddOlderThan() {
    Add("--older-than", "TIME", arguments_.older_than,
        "Of leaks, show only the blocks that were so old when the trace or their process ended");
  }

  // What leaks and locks have in common.
  void AddAnalysis(const char* functions, const char* weights) {
    const std::string library_help = fmt::format(
        "Also look for {} in this file, which the target loads or runs later", functions);
    AddRepeatable("--library", "FILE", arguments_.libraries, library_help.c_str());
    Add("--record", "FILE", arguments_.record, "Also save the run, for replay");
    AddFlag("--fast", arguments_.fast, "Patch the target's code, as is the default here");
    Add("--engine", "NAME", arguments_.engine, "patch (default), or uprobe");
    AddTargets();
    AddFollowAndBuffer();
    AddDuration();
    AddStacks();
    AddFormat("text (default), json, folded, flamegraph or pprof");
    Add("--top", "N", arguments_.top, "Show only the N largest rows. Default for text: 10");
    Add("--weight", "NAME", arguments_.weight,
        fmt::format("What a stack's width stands for: {}", weights));
    AddOutput();
  }

  void AddDump() {
    Add("--dump", "DIR", arguments_.dump, "Save each OpenCL program and its build options here");
  }

  // For the commands that offer every format.
  void AddView() {
    AddStacks();
    AddFormat(all_formats_);
    AddTotals();
    Add("--slowest", "N", arguments_.slowest, "Show the slowest calls beneath the totals");
    AddTimeOfDay();
    AddOutput();
  }

  void AddStacks() {
    Add("--max-stack", "N", arguments_.max_stack,
        "Frames a hit, inlined ones counted; 0 for none. Default: 127");
    AddFlag("--no-inline", arguments_.no_inline, "Omit inlined frames");
    AddFlag("--native", arguments_.native, "Omit Python frames");
    AddFlag("-g", arguments_.call_graph, "Show stacks, as in perf. For totals, that is --by stack");
    Add("--call-graph", "MODE", arguments_.call_graph_mode,
        "As -g for fp, dwarf and lbr, and as --max-stack 0 for none");
  }

  void AddTotals() {
    AddRepeatable("--by", "KEY,...", arguments_.by,
                  "Show totals, by function and by stack, caller, pid, tid, comm, container, pod, "
                  "namespace, host or a captured value");
    Add("--top", "N", arguments_.top, "Show totals, and only their N largest rows");
    Add("--sum", "NAME", arguments_.sum, "Add up a captured value");
    Add("--weight", "NAME", arguments_.weight,
        "What a stack's width stands for: calls, time, wall, a counter, or the value of --sum");
  }

  void AddFormat(const std::string& choices) { Add("--format", "F", arguments_.format, choices); }

  void AddOutput() { Add("-o,--output", "FILE", arguments_.output, "Write here, not to stdout"); }

  void AddTextOrJsonOutput() {
    AddFormat("text (default) or json");
    AddOutput();
  }

  CLI::App& app_;
  Arguments& arguments_;
  const std::string all_formats_;
};

struct CommandSyntax {
  CommandName command;
  const char* name;
  void (OptionAdder::*add_options)();
  const char* summary;
  const char* examples;
};

constexpr auto kCommands = std::to_array<CommandSyntax>({
    {CommandName::kProbe, "probe", &OptionAdder::ForProbe, "Print each hit",
     "  pmuclient probe libc:inet_pton -- ping -6 -c 1 ::1\n"
     "  pmuclient probe './server:parse_*' -p 4242 -n 10 -e page-faults --format json\n"
     "  pmuclient probe libc:read -p 4242 -r --slower-than 2ms -a fd=arg0:int -a "
     "data=arg1:bytes[retval]"},
    {CommandName::kRecord, "record", &OptionAdder::ForRecord, "Save each hit",
     "  pmuclient record libc:malloc -o malloc.pmud -p 4242 -d 5s\n"
     "  pmuclient record libc:malloc -o malloc.pmud --sample 1/100 --follow -- make\n"
     "  pmuclient record ./server:handle -r -o slow.pmud -p 4242 --last 10s --trigger 'duration > "
     "1s'"},
    {CommandName::kStat, "stat", &OptionAdder::ForProbe, "Count hits in the kernel",
     "  pmuclient stat 'libsqlite3:sqlite3_*' -- sqlite3 db .dump\n"
     "  pmuclient stat libc:malloc -a size=arg0:u64 --sum size --by stack -p 4242 -d 10s\n"
     "  pmuclient stat --fast -r 'libsqlite3:*' -p 4242 -d 10s\n"
     "  pmuclient stat ./server:handle -r --args --slowest 5 -p 4242"},
    {CommandName::kTop, "top", &OptionAdder::ForTop,
     "As stat, on a screen that takes keys; ? lists them",
     "  pmuclient top 'libc:*alloc' -r -p 4242"},
    {CommandName::kOpenCl, "opencl", &OptionAdder::ForOpenCl,
     "Show OpenCL programs, kernel launches, transfers and waits",
     "  pmuclient opencl --device-time -- clpeak --kernel-latency\n"
     "  pmuclient opencl --dump programs --record run.pmud -p 4242"},
    {CommandName::kLeaks, "leaks", &OptionAdder::ForLeaks,
     "Show the memory that was allocated and not freed, by stack",
     "  pmuclient leaks -- ./server --once\n"
     "  pmuclient leaks -p 4242 -d 1m --older-than 20s --format flamegraph -o leaks.html"},
    {CommandName::kLocks, "locks", &OptionAdder::ForLocks,
     "Show the time spent waiting for locks, and who held them",
     "  pmuclient locks -p 4242 -d 10s\n"
     "  pmuclient locks --record locks.pmud --format json -- ./server --once"},
    {CommandName::kReplay, "replay", &OptionAdder::ForReplay,
     "Show a recording; needs no root and no daemon",
     "  pmuclient replay malloc.pmud --format perf --no-inline --max-stack 3\n"
     "  pmuclient replay malloc.pmud --format stat --by caller --if 'size > 4K' --from 2s\n"
     "  pmuclient replay web-*.pmud --format flamegraph -o fleet.html\n"
     "  pmuclient replay malloc.pmud --info"},
    {CommandName::kDiff, "diff", &OptionAdder::ForDiff, "Show what changed between two recordings",
     "  pmuclient diff before.pmud after.pmud\n"
     "  pmuclient diff before.pmud after.pmud --fail-if 'p50 > +10%' --fail-if 'calls > +5%'\n"
     "  pmuclient diff before.pmud after.pmud --format flamegraph --weight time -o diff.html"},
    {CommandName::kList, "list", &OptionAdder::ForList, "Print what can be probed, one SPEC a line",
     "  pmuclient list 'libc:inet_*'\n"
     "  pmuclient list -p nginx\n"
     "  pmuclient list '*:SSL_read' -p nginx\n"
     "  pmuclient list './server:usdt:*' --long"},
    {CommandName::kExplain, "explain", &OptionAdder::ForExplain,
     "Show each site, its cost, and what it will miss",
     "  pmuclient explain libc:memcpy\n"
     "  pmuclient explain ./server:parser.c:120 -a row"},
    {CommandName::kEvents, "events", &OptionAdder::ForEvents,
     "Print the counters that this machine has", "  pmuclient events '*miss*'"},
    {CommandName::kSessions, "sessions", &OptionAdder::ForSessions,
     "Print your sessions; for root, everyone's", "  pmuclient sessions --format json"},
    {CommandName::kAttach, "attach", &OptionAdder::ForAttach,
     "Watch a session that was started with --detach; Ctrl-C leaves it running",
     "  pmuclient attach 7\n"
     "  pmuclient attach 7 --format stat --by caller"},
    {CommandName::kStop, "stop", &OptionAdder::ForAttach,
     "End a session, and show what it has kept",
     "  pmuclient stop 7\n"
     "  pmuclient stop 7 --quiet --record run.pmud"},
    {CommandName::kClean, "clean", &OptionAdder::ForClean,
     "Take off the patches of --fast that a killed pmud has left", "  sudo pmuclient clean 4242"},
    {CommandName::kDoctor, "doctor", &OptionAdder::ForDoctor, "Try each feature, and name each fix",
     "  sudo pmuclient doctor"},
});

// Returns "text (default), json or perf".
std::string ListOfFormats(const std::vector<std::string_view>& formats) {
  std::string list = fmt::format("{} (default)", formats.front());
  for (size_t i = 1; i < formats.size(); ++i) {
    const bool is_last = i + 1 == formats.size();
    list += is_last ? " or " : ", ";
    list += formats[i];
  }
  return list;
}

}  // namespace

void DeclareCommands(CLI::App& app, Arguments& arguments,
                     const std::vector<std::string_view>& formats) {
  const std::string all_formats = ListOfFormats(formats);
  app.set_version_flag("--version", "pmuclient " PMUD_VERSION);
  // Unknown words are collected, so that UnknownWord can suggest what was meant.
  app.allow_extras()->require_subcommand(0, 1);
  OptionAdder(app, arguments, all_formats).AddSocket();
  std::string first_examples = "Examples:";
  for (const CommandSyntax& syntax : kCommands) {
    CLI::App& command = *app.add_subcommand(syntax.name, syntax.summary);
    OptionAdder adder(command, arguments, all_formats);
    (adder.*syntax.add_options)();
    adder.AddSocket();
    command.footer(fmt::format("Examples:\n{}", syntax.examples));
    command.preparse_callback(
        [&arguments, &syntax](size_t) { arguments.command = syntax.command; });
    const std::string_view examples = syntax.examples;
    first_examples += fmt::format("\n{}", examples.substr(0, examples.find('\n')));
  }
  app.footer(first_examples + "\n\nWords after -- are a command to start and trace.");
}

}  // namespace pmud
