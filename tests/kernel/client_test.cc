// What the user reads: recordings, views and errors.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::EndsWith;

class Recordings : public KernelTest {
 protected:
  std::string Record(const std::string& calls, const Words& options = {}) const {
    const Outcome outcome =
        RunClient(Words{"record", Program("chain") + ":c", "-o", Path("trace")} + options +
                  Words{"--", Program("chain"), calls});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Path("trace");
  }
};

TEST_F(Recordings, ReplayPrintsWhatLiveWouldHave) {
  // Two sessions on the same hits differ only in when they read the clock, and in the counters.
  const auto without_times = [](const std::string& text) {
    Child sed({"sed", "-E", R"(s/ *[0-9]+\.[0-9]{6}|"time_ns":[0-9]+|"copied_stacks":[0-9]+//)"});
    sed.Write(text);
    return sed.Finish().out;
  };
  for (const char* format : {"text", "json", "perf", "folded", "stat"}) {
    Puppet puppet({"taskset", "-c", "0", Program("puppet")});
    const Words common{"puppet:[fg]", "-p", puppet.pid_text(), "-e", "none"};
    Tracer live(Client(Words{"probe", "--format", format} + common));
    Tracer recorder(Client(Words{"record", "-o", Path(format)} + common));
    puppet.Do("f 3");
    puppet.Do("g 2");
    puppet.Finish();
    recorder.Finish();
    const Outcome replayed = RunClient({"replay", Path(format), "--format", format});
    EXPECT_EQ(replayed.status, 0);
    EXPECT_THAT(replayed.out + replayed.err,
                HasSubstr(format[0] == 'j' ? R"("hits":5)" : "5 hits"));
    EXPECT_EQ(without_times(live.Finish().out), without_times(replayed.out)) << format;
  }
}

TEST_F(Recordings, ReplayNeedsNoRootNoDaemonAndNoBinaries) {
  const std::string program = CopyIn(Program("inlined"), "program");
  RunClient({"record", program + ":leaf", "-o", Path("trace"), "--", program});
  std::filesystem::remove(program);
  EndDaemon(SIGTERM);
  const Trace trace = ParseTrace(RunCommand(
      AsNobody({CopyIn(ClientPath(), "pmuclient"), "replay", Path("trace"), "--format", "json"})));
  EXPECT_THAT(trace.samples.at(0).FunctionsUpTo("main"),
              ElementsAre("leaf", "inner", "middle", "outer", "main"));
  EXPECT_EQ(trace.samples[0].counters.size(), 2);
}

TEST_F(Recordings, OfEveryFormatVersionStillOpen) {
  for (const std::string name : {"tests/recordings/v1.0", "tests/recordings/v1.1"}) {
    const Trace trace = RunJson({"replay", SourceFile(name + ".pmud")});
    EXPECT_EQ(trace.status, 0);
    EXPECT_EQ(trace.out, ReadWhole(SourceFile(name + ".json")));
  }
}

TEST_F(Recordings, PassThroughAPipe) {
  const Trace trace = ParseTrace(RunCommand(
      {"PMUD_SOCKET=" + socket_path(), "sh", "-c",
       "$0 record $1:c -o - -- $1 3 | $0 replay - --format json", ClientPath(), Program("chain")}));
  EXPECT_EQ(trace.samples.size(), 3);
}

TEST_F(Recordings, AnEarlierOneIsKeptAndAMistakeLosesNothing) {
  Record("1");
  Record("2");
  EXPECT_EQ(RunClient({"record", Program("chain") + ":nothing", "-o", Path("trace")}).status, 1);
  EXPECT_EQ(RunClient({"replay", Path("trace"), "-o", Path("trace")}).status, 1);
  EXPECT_EQ(RunJson({"replay", Path("trace.old")}).samples.size(), 1);
  EXPECT_EQ(RunJson({"replay", Path("trace")}).samples.size(), 2);

  WriteWhole(Path("trace.old"), "notes");
  const Outcome refused =
      RunClient({"record", "libc:exit", "-o", Path("trace"), "--", Program("chain")});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "") << "the command must not run";
  EXPECT_EQ(ReadWhole(Path("trace.old")), "notes");
}

TEST_F(Recordings, ACutOneGivesItsIntactPartAndStatusThree) {
  const std::string whole = ReadWhole(Record("20000", {"--max-stack", "0"}));
  WriteWhole(Path("cut"), whole.substr(0, whole.size() - 100));
  const Trace trace = RunJson({"replay", Path("cut")});
  EXPECT_EQ(trace.status, 3);
  EXPECT_THAT(trace.err, ContainsRegex("damaged at byte [0-9]+"));
  EXPECT_GE(trace.samples.size(), 20000 - 8192);
  EXPECT_FALSE(trace.summary.contains("lost")) << "it is unknown, not 0";
}

TEST_F(Recordings, AFullDiskIsAnError) {
  const Outcome outcome =
      RunClient({"record", "libc:exit", "-o", "/dev/full", "--", Program("chain")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("No space left"));
}

TEST_F(Recordings, ReplayTakesViewOptions) {
  const std::string trace = Record("10");
  EXPECT_THAT(RunClient({"replay", trace, "--format", "folded"}).out,
              ContainsRegex("^_start;.*;main;a;b;c 10\n$"));
  EXPECT_EQ(RunClient({"replay", trace, "--format", "folded", "--max-stack", "2"}).out,
            "[cut];b;c 10\n");
  EXPECT_THAT(RunClient({"replay", trace, "--by", "caller"}).out,
              ContainsRegex(" 10 +100.0% .*:c +b\n"));
  EXPECT_EQ(RunJson({"replay", trace, "-n", "3"}).summary.at("skipped"), 7);
}

using Views = KernelTest;

TEST_F(Views, TextFromATargetStaysText) {
  Puppet puppet;
  puppet.Do("name a\x1b[2J\"\xff\r;");
  Tracer text(Client(ProbeF(puppet)));
  Tracer perf(Client(ProbeF(puppet, {"--format", "perf"})));
  Tracer json(JsonClient(ProbeF(puppet)));
  puppet.Do("f 1");
  puppet.Finish();
  EXPECT_THAT(text.Finish().out, HasSubstr(R"(a\x1b[2J"\xff\x0d;)"));
  EXPECT_THAT(perf.Finish().out, HasSubstr(R"(a\x1b[2J"\xff\x0d;)"));
  EXPECT_EQ(json.Wait().samples.at(0).comm, "a\x1b[2J\"\\xff\r;");
}

TEST_F(Views, TextIsColouredOnATerminalOnly) {
  const std::string command = fmt::format("{0} --socket {1} probe {2}:c -- {2}", ClientPath(),
                                          socket_path(), Program("chain"));
  const Words on_terminal{"script", "-qec", command, "/dev/null"};
  EXPECT_THAT(RunCommand(Words{"-u", "NO_COLOR", "TERM=xterm"} + on_terminal).out,
              HasSubstr("\x1b[36m"));
  EXPECT_THAT(RunCommand(Words{"NO_COLOR=1", "TERM=xterm"} + on_terminal).out,
              Not(HasSubstr("\x1b")));
  const Outcome piped = RunCommand({"sh", "-c", command});
  EXPECT_THAT(piped.out, Not(HasSubstr("\x1b")));
  EXPECT_THAT(piped.out, HasSubstr("sum 11\n"));
  EXPECT_THAT(piped.out, EndsWith("1 hit, 1 sample, 0 lost, 0 cut stacks\n"));
  EXPECT_EQ(CountOf(piped.err, "attached"), 1);
}

class Mistakes : public KernelTest {
 protected:
  static void Expect(const Outcome& outcome, int status, const std::string& message) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(CountOf(outcome.err, "\n"), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
};

TEST_F(Mistakes, InNamesGetOneLineWithTheCauseAndTheFix) {
  WriteWhole(Path("notes.txt"), "not a program");
  WriteWhole(Path("script"), "#!/bin/sh\n");
  WriteWhole(Path("short"), ReadWhole(Program("chain")).substr(0, 5000));
  mkfifo(Path("fifo").c_str(), 0600);
  for (const auto& [arguments, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{"probe", "libc:inet_ptno", "--", Program("chain")},
            R"(libc has no function "inet_ptno". Did you mean "inet_pton"?)"},
           {{"probe", "libc:zzz*"}, "no function that matches"},
           {{"probe", Program("chain") + ":printf"}, "Probe the library that does"},
           {{"probe", Program("names") + ":Put"}, R"(Did you mean "app::Store::Put"?)"},
           {{"probe", "libsqlte3:f"}, R"(Did you mean "libsqlite3"?)"},
           {{"probe", Path("notes.tx:f")}, R"(Did you mean "notes.txt"?)"},
           {{"probe", Path("notes.txt:f")}, "is not an ELF file"},
           {{"probe", Path("script:f")}, "Probe its interpreter"},
           {{"probe", Path("short:c")}, "cut short or damaged"},
           {{"probe", Path("fifo:f")}, "not a regular file"},
           {{"probe", "/usr:f"}, "is a directory"},
           {{"probe", "libc:malloc", "-e", "page-fualts"}, R"(Did you mean "page-faults"?)"},
           {{"probe", "libc:malloc", "-e", "page-faults:x"}, "unknown modifier"},
           {{"probe", "libc:malloc", "-p", "4000000"}, "there is no process 4000000"},
           {{"probe", "libc:malloc", "-p", daemon().pid_text()}, "cannot trace itself"},
           {{"probe", "libc:malloc", "--", "sqlite"}, R"("sqlite3")"},
           {{"probe", "libc:malloc", "--socket", Path("none")},
            "Start one with: sudo pmud --socket"},
           {{"replay", Path("missing")}, "No such file"},
           {{"replay", Path("notes.txt")}, "not a pmud recording"}}) {
    Expect(RunClient(arguments), 1, message);
  }
}

TEST_F(Mistakes, InUsageExitWithTwo) {
  for (const auto& [arguments, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{}, "a command is missing"},
           {{"prboe"}, R"(Did you mean "probe"?)"},
           {{"probe"}, "a SPEC is missing"},
           {{"probe", "malloc"}, "is not a SPEC"},
           {{"probe", "libc:malloc", "--folow"}, R"(Did you mean "--follow"?)"},
           {{"probe", "libc:malloc", "--follow"}, "needs a target"},
           {{"probe", "libc:malloc", "-n", "0"}, "-n must be from 1"},
           {{"probe", "libc:malloc", "-d", "soon"}, "is not a duration"},
           {{"probe", "libc:malloc", "-p", "redis"}, "takes a process id"},
           {{"probe", "libc:malloc", "--max-stack", "1000000"}, "from 0 to 16,384"},
           {{"probe", "libc:malloc", "--buffer", "100G"}, "--buffer must be from"},
           {{"probe", "libc:malloc", "--format", "jsno"}, R"(Did you mean "json"?)"},
           {{"probe", "libc:malloc", "--sample", "2/3"}, "takes 1/N"},
           {{"probe", "libc:malloc", "--"}, "COMMAND is missing"},
           {{"stat", "libc:malloc", "--by", "colour"}, "It takes function, stack"},
           {{"record", "libc:malloc"}, "--output is required"}}) {
    Expect(RunClient(arguments), 2, message);
  }
}

TEST_F(Mistakes, WithoutRootAndADaemonSayWhatToDo) {
  CopyIn(DaemonPath(), "pmud");
  const Words client = Words{"-u", "PMUD_SOCKET"} + AsNobody({CopyIn(ClientPath(), "pmuclient")});
  Expect(RunCommand(client + Words{"probe", "libc:malloc"}), 1, "Run pmuclient with sudo");
  EXPECT_EQ(RunCommand(client + Words{"list", "libc:inet_pton"}).out, "libc:inet_pton\n");
}

TEST_F(Mistakes, AreAvoidedByHelpWithExamples) {
  for (const std::string& program : {ClientPath(), DaemonPath()}) {
    EXPECT_THAT(RunCommand({program, "--help"}).out, HasSubstr("Examples:"));
    EXPECT_THAT(RunCommand({program, "--version"}).out, EndsWith(" " PMUD_VERSION "\n"));
  }
  EXPECT_THAT(RunClient({"record", "--help"}).out, HasSubstr("pmuclient record libc:malloc"));
}

}  // namespace
}  // namespace pmud::test
