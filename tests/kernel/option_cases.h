// For each option of pmuclient, how to see that it is obeyed. options_test.cc tries these on every
// command whose --help lists the option, so a new option needs a case here, and so does an option
// that a further command takes.
//
// A word that begins with @ is replaced: see Expand in options_test.cc.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "tests/harness/child.h"

namespace pmud::test {

enum class Proof {
  // The output matches the pattern with the option, and does not without it.
  kShows,
  // The other way round.
  kHides,
  // As kShows, but the command may fail: the option's value is one that cannot work.
  kObjects,
  // It matches with the option. Without it, the trace would not end, or not at a known time.
  kShowsAlone,
  // The pattern is the name of the test that shows the effect.
  kOtherTest,
};

struct OptionCase {
  Words commands;
  Words option;  // its long name, and its value
  Proof proof;
  std::string pattern;
  // Other options that both runs get.
  Words context;
  // In place of the usual SPEC or recording, and of the usual "-- COMMAND".
  std::string operand;
  Words target;
};

// The guests have no cgroups. tests/containers shows these options at work.
inline constexpr const char* kNoContainer = "no running (container|pod)|cgroups of version 2";

// These decide which hits there are, or where the output goes, before any view sees them. So a live
// trace tries them in one format only.
inline const Words kOptionsBeforeTheView{
    "--backlog",   "--buffer", "--cgroup",    "--count",     "--detach",      "--device-time",
    "--duration",  "--follow", "--if",        "--library",   "--max-rate",    "--output",
    "--pid",       "--record", "--sample",    "--uretprobe", "--slower-than", "--socket",
    "--until",     "--fast",   "--engine",    "--under",     "--key",         "--until-key",
    "--debug-dir", "--exec",   "--container", "--pod"};

// A tree has returns even without the first, and shows no frames. trees_test.cc tries the second.
inline const Words kOptionsUnseenInTree{"--return", "--max-stack"};

inline std::string Samples(int count) {
  return fmt::format(R"([^0-9,]{0} samples|"samples":{0},)", count);
}

inline std::vector<OptionCase> CasesOfTargets() {
  using enum Proof;
  const Words traces{"probe", "record", "stat", "top"};
  const Words lookups{"list", "explain"};
  const Words nothing{"--", "true"};
  return {
      {traces, {"--pid", "@resident"}, kShows, "attached", {"-n", "1"}, "resident:work", nothing},
      {lookups, {"--pid", "@resident"}, kShows, "resident:work\n|\"site\"", {}, "resident:work"},
      {{"opencl"}, {"--pid", "@resident_cl"}, kShows, "mock_loader/", {"-d", "1ms"}, "", nothing},
      {{"replay", "diff"}, {"--pid", "1"}, kShows, Samples(0)},
      {traces + Words{"opencl"},
       {"--cgroup", "/usr"},
       kObjects,
       "not a cgroup",
       {},
       "",
       {"-d", "1ms"}},
      {lookups, {"--cgroup", "/usr"}, kObjects, "not a cgroup"},
      {traces + Words{"opencl"},
       {"--container", "none"},
       kObjects,
       kNoContainer,
       {},
       "",
       {"-d", "1ms"}},
      {traces + Words{"opencl"}, {"--pod", "no/ne"}, kObjects, kNoContainer, {}, "", {"-d", "1ms"}},
      {lookups, {"--container", "none"}, kObjects, kNoContainer},
      {lookups, {"--pod", "no/ne"}, kObjects, kNoContainer},
      {traces + lookups + Words{"opencl"}, {"--debug-dir", "/nowhere"}, kObjects, "/nowhere"},
      {traces + lookups, {"--exec", "/nowhere"}, kObjects, "no file /nowhere", {}, "work"},
      {traces, {"--follow"}, kShows, Samples(6), {}, "", {"--", "@viewed", "fork"}},
      {{"opencl"}, {"--follow"}, kShows, Samples(2), {}, "", {"--", "@on_loader", "fork"}},
      {traces,
       {"--duration", "1ms"},
       kShowsAlone,
       " lost",
       {},
       "resident:work",
       {"-p", "@resident"}},
      {{"opencl"}, {"--duration", "1ms"}, kShowsAlone, " lost", {}, "", {"-p", "@resident_cl"}},
      {traces + lookups + Words{"opencl", "events", "sessions", "attach", "stop", "doctor"},
       {"--socket", "/nowhere.sock"},
       kObjects,
       "nowhere.sock"},
      {{"clean"}, {"--socket", "/nowhere.sock"}, kObjects, "nowhere.sock", {}, "@resident"},
      {{"replay", "diff"}, {"--socket", "/nowhere.sock"}, kShows, "no use for --socket"},
  };
}

inline std::vector<OptionCase> CasesOfHits() {
  using enum Proof;
  const Words traces{"probe", "record", "stat", "top"};
  const Words replays{"replay", "diff"};
  const Words detachable{"probe", "record", "stat"};
  const std::string marker = "@viewed:usdt:viewed:round__start";
  return {
      {traces, {"--return"}, kShows, "by tail jumps"},
      {{"explain"}, {"--return"}, kShows, "round__done", {}, marker},
      {traces, {"--fast"}, kShows, "functions? patched|\"engines\""},
      {traces, {"--engine", "patch"}, kShows, "functions? patched|\"engines\""},
      {{"explain"}, {"--fast"}, kShows, "engine"},
      {{"explain"}, {"--engine", "patch"}, kShows, "engine"},
      {traces + Words{"replay"},
       {"--why"},
       kOtherTest,
       "TextLeadsWithOneLineAndThenShowsBothThreads"},
      {{"explain"}, {"--why"}, kShows, "round__done", {}, marker},
      {traces, {"--uretprobe"}, kHides, "by tail jumps", {"-r"}},
      {{"explain"}, {"--uretprobe"}, kShows, "by a uretprobe, which"},
      {traces + Words{"explain"}, {"--until", "halfway"}, kShows, "viewed:halfway", {"-r"}, marker},
      {traces, {"--key", "pid"}, kShows, "had not closed", {"--until", "right"}},
      {{"explain"}, {"--key", "pid"}, kShows, "it ends the pairs", {"--until", "right"}},
      {traces,
       {"--until-key", "7"},
       kShows,
       "no pair closed",
       {"--until", "right", "--key", "pid"}},
      {{"explain"},
       {"--until-key", "nothing"},
       kObjects,
       "nothing",
       {"--until", "right", "--key", "pid"}},
      {traces + replays, {"--under", "right"}, kShows, Samples(2)},
      {{"explain"}, {"--under", "work"}, kShows, "calls for --under may end in"},
      {traces + replays, {"--if", "arg0 > 4"}, kShows, Samples(2)},
      {{"explain"}, {"--if", "word != 0"}, kShows, "no value at 1 of 2", {"@viewed:left"}},
      {traces + replays, {"--count", "2"}, kShows, Samples(2)},
      {traces, {"--slower-than", "1h"}, kShows, Samples(0), {"-r"}},
      {replays, {"--slower-than", "1h"}, kShows, Samples(0)},
      {replays, {"--from", "1h"}, kShows, Samples(0)},
      {replays, {"--to", "1ns"}, kShows, Samples(0)},
      {replays, {"--duration", "1ns"}, kShows, Samples(0)},
      {traces, {"--sample", "1/3"}, kShows, Samples(2)},
      {traces, {"--max-rate", "2"}, kShows, "went over --max-rate"},
      {detachable, {"--detach"}, kShows, "pmuclient stop"},
      {detachable, {"--backlog"}, kOtherTest, "AFullBacklogKeepsTheLatestAndCountsTheRestAsLost"},
      {{"record"}, {"--last", "1h"}, kShows, "keeping the last"},
      {{"record"}, {"--trigger", "arg0 == 6"}, kShows, "trigger matched", {"--last", "1h"}},
      {{"record"}, {"--window-size"}, kOtherTest, "StaysWithinItsSizeAndSaysSo"},
      {{"replay"}, {"--realtime"}, kOtherTest, "InRealTimeAreNeverAheadOfTheRecording"},
  };
}

inline std::vector<OptionCase> CasesOfValues() {
  using enum Proof;
  const Words each_hit{"probe", "record"};
  const Words totals{"stat", "top"};
  const Words word{"-a", "word=arg1:str"};
  const Words by_word{"--by", "word"};
  return {
      {each_hit + totals, {"--arg", "word=arg1:str"}, kShows, "apple"},
      {totals, {"--arg", "word=arg1:str"}, kShows, "apple", by_word},
      {{"explain"}, {"--arg", "word"}, kShows, "no value at 1 of 2", {"@viewed:left"}},
      {each_hit + totals, {"--args"}, kShows, "apple"},
      {totals, {"--args"}, kShows, "apple", by_word},
      {{"explain"}, {"--args"}, kShows, "factor is null", {}, "@values:Scale"},
      {each_hit + totals, {"--max-bytes", "3"}, kHides, "apple"},
      {each_hit, {"--max-bytes", "3"}, kHides, "apple", word},
      {totals, {"--max-bytes", "3"}, kHides, "apple", word + by_word},
      {{"explain"}, {"--max-bytes", "3"}, kObjects, "limit", {"-a", "b=arg1:bytes[9]"}},
      {each_hit + totals + Words{"opencl"},
       {"--buffer"},
       kOtherTest,
       "AccountsForEveryHitWhenTheClientStalls"},
      {each_hit + totals, {"--events", "minor-faults"}, kShows, "minor-faults"},
  };
}

inline std::vector<OptionCase> CasesOfViews() {
  using enum Proof;
  const Words live{"probe", "stat", "top"};
  const Words later{"replay", "attach", "stop"};
  const Words views = live + later + Words{"diff"};
  const Words by_stack{"--by", "stack"};
  const std::string comm =
      R"( comm +function|"key":\{"comm"|^viewed;|\["viewed",""\]|<comm>|comm=|function,comm)";
  const std::string sum =
      R"(sum\(arg0|"sum":|work 10|"name":"arg0"|<arg0>| arg0 +21|,sum,|,arg0,21,)";
  const std::string time = R"(work [0-9]{2,}|"weight":1|default time)";
  const std::string slowest = R"(slowest calls
|"type":"slowest"|"slowest":\[\{[^{}]*\}\])";
  const std::string time_of_day = R"(:[0-9]{2}:[0-9]{2}\.[0-9]{6}|"time_of_day":true)";
  const Words tables{"events", "sessions", "explain", "opencl"};
  return {
      {views + tables, {"--format", "json"}, kShows, R"(^\{"type":)"},
      {views + tables + Words{"record", "list", "doctor"},
       {"--output", "@file"},
       kShows,
       "<saved>"},
      {views + Words{"record"}, {"--max-stack", "1"}, kHides, "round_of_work"},
      {{"stat", "top"}, {"--max-stack", "1"}, kHides, "round_of_work", by_stack},
      {views + Words{"record"}, {"--no-inline"}, kHides, "through_inlined"},
      {{"stat", "top"}, {"--no-inline"}, kHides, "through_inlined", by_stack},
      {views + Words{"record", "stat", "top", "opencl", "leaks", "locks"},
       {"--native"},
       kOtherTest,
       "NativeLeavesThemOut"},
      {later + Words{"probe"},
       {"--call-graph", "none"},
       kHides,
       "round_of_work",
       {"--format", "json"}},
      {{"diff"}, {"--call-graph", "none"}, kHides, "round_of_work", {"--format", "folded"}},
      {{"record"}, {"--call-graph", "none"}, kHides, "round_of_work"},
      {{"stat", "top"}, {"--call-graph", "dwarf"}, kShows, "round_of_work"},
      {{"opencl"}, {"--call-graph", "dwarf"}, kShows, "round_of_work"},
      {live, {"--top", "1"}, kShows, "1 row", {"-a", "word", "--by", "word"}},
      {later + Words{"diff"}, {"--top", "1"}, kShows, "1 row", {"--by", "word"}},
      {{"diff"}, {"--fail-if", "calls < -1%"}, kObjects, "1 failed"},
      {views, {"--by", "comm"}, kShows, comm},
      {views, {"--sum", "arg0"}, kShows, sum},
      {live, {"--weight", "time"}, kShows, time, {"-r"}},
      {later, {"--weight", "time"}, kShows, time},
      {{"stat", "top"}, {"--weight", "time"}, kShows, time, {"-r", "--format", "folded"}},
      {{"stop"}, {"--weight", "time"}, kShows, time, {"--format", "folded"}},
      // More calls with "apple" have gone, but those with "pear" had the larger sum.
      {{"diff"},
       {"--weight", "calls"},
       kShows,
       "^((probe,)?function[^\n]*\n)?[^\n]*apple|\"weight\":0",
       {"--by", "word", "--sum", "arg0"}},
      {live, {"--slowest", "1"}, kShows, slowest, {"-r"}},
      {later, {"--slowest", "1"}, kShows, slowest},
      {{"top"},
       {"--interval", "50ms"},
       kShowsAlone,
       "now/s|from_ns",
       {"-d", "600ms"},
       "resident:work",
       {"-p", "@resident"}},
      {{"probe", "stat", "replay"},
       {"--interval", "1s"},
       kShows,
       R"(from +to |"stat","from_ns"|from_ns,to_ns)"},
      {{"probe", "opencl", "replay", "attach", "stop"}, {"--time-of-day"}, kShows, time_of_day},
      {{"stat", "top"}, {"--time-of-day"}, kShows, time_of_day, {"-i", "1s", "--format", "json"}},
      {{"attach", "stop", "opencl"}, {"--record", "@file"}, kShows, "<saved>"},
      {{"attach", "stop"}, {"--quiet"}, kHides, "round_of_work"},
      {{"replay"}, {"--info"}, kShows, "made by|pmud_version"},
      {{"list"}, {"--long"}, kShows, "\t", {}, "@viewed:usdt:*"},
  };
}

inline std::vector<OptionCase> CasesOfOpenCl() {
  using enum Proof;
  const Words opencl{"opencl"};
  return {
      {opencl, {"--library", "@loader"}, kShows, "mock_loader/", {}, "", {"--", "true"}},
      {opencl, {"--device-time"}, kObjects, "needs a loader with layers"},
      {opencl, {"--lookups"}, kShows, "dlsym"},
      {opencl, {"--stack"}, kShows, "round_of_work"},
      {opencl, {"--max-stack", "9"}, kShows, "round_of_work"},
      {opencl, {"--no-inline"}, kHides, "through_inlined"},
      {opencl, {"--no-inline"}, kHides, "through_inlined", {"--stack"}},
      {opencl, {"--dump", "@file"}, kShows, "<saved>"},
      {{"replay"}, {"--dump", "@file"}, kShows, "<saved>", {}, "@opencl_recording"},
  };
}

inline std::vector<OptionCase> CasesOfLeaksAndLocks() {
  using enum Proof;
  const Words both{"leaks", "locks"};
  const std::string own_code = "leak_moved|wait_for_mutex";
  return {
      {{"leaks"}, {"--older-than", "1h"}, kHides, own_code},
      {{"replay"}, {"--older-than", "1h"}, kHides, own_code, {}, "@leaks_recording"},
      {both, {"--library", "/nowhere.so"}, kObjects, "nowhere.so"},
      {both, {"--record", "@file"}, kShows, "<saved>"},
      {both, {"--output", "@file"}, kShows, "<saved>"},
      {both, {"--fast"}, kObjects, "contradicts", {"--engine", "uprobe"}},
      {both, {"--engine", "uprobe"}, kHides, "functions patched"},
      {both, {"--pid", "@resident"}, kObjects, "attached", {}, "", {"-d", "1ms"}},
      {both, {"--cgroup", "/usr"}, kObjects, "not a cgroup", {}, "", {"-d", "1ms"}},
      {both, {"--container", "none"}, kObjects, kNoContainer, {}, "", {"-d", "1ms"}},
      {both, {"--pod", "no/ne"}, kObjects, kNoContainer, {}, "", {"-d", "1ms"}},
      {both, {"--follow"}, kHides, "went untraced", {}, "", {"--", "@leaky", "fork"}},
      {both, {"--buffer"}, kOtherTest, "AccountsForEveryHitWhenTheClientStalls"},
      {both, {"--duration", "1ms"}, kShowsAlone, " lost", {}, "", {"-p", "@resident"}},
      {both, {"--max-stack", "1"}, kHides, own_code},
      {both, {"--call-graph", "fp,1"}, kHides, own_code},
      {both, {"--debug-dir", "/nowhere"}, kObjects, "/nowhere"},
      {both, {"--no-inline"}, kHides, "inlined"},
      {both, {"--format", "json"}, kShows, R"(^\{"type":)"},
      {both,
       {"--top", "1"},
       kHides,
       "leak_shrunk|wait_to_read.*wait_for_m|wait_for_m.*wait_to_read"},
      {{"leaks"}, {"--weight", "blocks"}, kShows, "leak_malloc;malloc 3\n", {"--format", "folded"}},
      {{"locks"}, {"--weight", "waits"}, kShows, "mutex_lock 3\n", {"--format", "folded"}},
      {both, {"--socket", "/nowhere.sock"}, kObjects, "nowhere.sock"},
  };
}

inline std::vector<OptionCase> AllOptionCases() {
  std::vector<OptionCase> all;
  for (const auto& cases : {CasesOfTargets(), CasesOfHits(), CasesOfValues(), CasesOfViews(),
                            CasesOfOpenCl(), CasesOfLeaksAndLocks()})
    all.insert(all.end(), cases.begin(), cases.end());
  return all;
}

}  // namespace pmud::test
