// What the user reads: views and errors.
#include <sys/stat.h>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::EndsWith;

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
           {{"probe", "libc:malloc", "-p", "0"}, "takes a process id"},
           {{"probe", "libc:malloc", "--max-stack", "1000000"}, "from 0 to 16,384"},
           {{"probe", "libc:malloc", "--buffer", "100G"}, "--buffer must be from"},
           {{"probe", "libc:malloc", "--format", "jsno"}, R"(Did you mean "json"?)"},
           {{"probe", "libc:malloc", "--sample", "2/3"}, "takes 1/N"},
           {{"probe", "libc:malloc", "--"}, "COMMAND is missing"},
           {{"stat", "libc:malloc", "--by", "colour"}, "It takes function, stack"},
           {{"stat", "libc:malloc", "--format", "perfetto"}, "shows single hits"},
           {{"probe", "libc:malloc", "--weight", "time"}, "--weight is for"},
           {{"stat", "libc:exit", "--format", "folded", "--weight", "time", "--", "true"},
            "Time needs -r"},
           {{"record", "libc:malloc", "-o", "x", "--trigger", "1"}, "Add --last"},
           {{"record", "libc:malloc", "-o", "-", "--last", "1s"}, "needs a file"},
           {{"replay"}, "a FILE is missing"},
           {{"replay", "x", "--from", "2s", "--to", "1s"}, "must be later"},
           {{"replay", "x", "--info", "-p", "1"}, "describes whole files"},
           {{"diff", "x"}, "takes two recordings"},
           {{"opencl", "--device-time", "-p", "1"}, "needs -- COMMAND"},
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
