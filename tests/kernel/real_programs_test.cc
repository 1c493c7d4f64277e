// Debian's own programs, stripped and without frame pointers, checked against gdb.
#include <sys/mount.h>

#include <utility>

#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::MatchesRegex;
using ::testing::SizeIs;
using ::testing::StartsWith;

using RealPrograms = KernelTest;

Words Ping() { return {"ping", "-6", "-c", "1", "::1"}; }

// Newer releases of ping also call inet_pton themselves, before getaddrinfo does. gdb counts them.
size_t CallsByPing() {
  const Words gdb{"gdb",
                  "-nx",
                  "-batch",
                  "-ex",
                  "set breakpoint pending on",
                  "-ex",
                  "dprintf inet_pton,\"a call\\n\"",
                  "-ex",
                  "run",
                  "--args"};
  return CountOf(RunCommand(gdb + Ping()).out, "a call\n");
}

Words Inserts(int rows) {
  std::string script = "create table t(a, b); create index i on t(b);";
  for (int i = 0; i < rows; ++i) script += fmt::format("insert into t values({0}, 'row {0}');", i);
  return {"sqlite3", "-init", "/dev/null", ":memory:", script + "select count(*) from t;"};
}

void ExpectPingStack(const JsonRecord& sample) {
  EXPECT_EQ(sample.comm, "ping");
  EXPECT_EQ(sample.probe, "libc:inet_pton");
  EXPECT_EQ(sample.counters.size(), RunsWithFast() ? 0 : 2);
  Words real;
  for (const JsonFrame& frame : sample.stack) {
    if (!frame.inlined) real.push_back(frame.module.ends_with("/ping") ? "[ping]" : frame.function);
  }
  EXPECT_THAT(real, ElementsAre("inet_pton", "getaddrinfo", "[ping]", ::testing::_,
                                "__libc_start_main", "[ping]"));
  EXPECT_TRUE(sample.stack_complete);
}

TEST_F(RealPrograms, PingShowsItsStackWithLibcsDebugInfo) {
  const Trace trace = RunJson(Words{"probe", "libc:inet_pton", "--"} + Ping());
  EXPECT_EQ(trace.status, 0) << trace.err;
  ASSERT_THAT(trace.samples, AllOf(SizeIs(CallsByPing()), SizeIs(testing::Gt(0))));
  ExpectPingStack(trace.samples.back());
  EXPECT_EQ(trace.samples.back().stack[0].file, "resolv/inet_pton.c");
  EXPECT_TRUE(trace.samples.back().stack[1].inlined);
}

TEST_F(RealPrograms, PingShowsItsStackWithoutLibcsDebugInfo) {
  ASSERT_EQ(mount("hidden", "/usr/lib/debug", "tmpfs", 0, nullptr), 0);
  const Outcome outcome = RunCommand(JsonClient(Words{"probe", "libc:inet_pton", "--"} + Ping()));
  umount2("/usr/lib/debug", MNT_DETACH);
  const Trace trace = ParseTrace(outcome);
  ASSERT_THAT(trace.samples, AllOf(SizeIs(CallsByPing()), SizeIs(testing::Gt(0))));
  ExpectPingStack(trace.samples.back());
  EXPECT_EQ(trace.samples.back().stack[0].file, "");
}

TEST_F(RealPrograms, ABareProbeShowsAPingFromElsewhere) {
  const size_t calls = CallsByPing();
  Tracer tracer(Client({"probe", "libc:inet_pton"}));
  RunCommand(Ping());
  EXPECT_THAT(tracer.AwaitOut("\n\n"),
              ContainsRegex("ping .* libc:inet_pton .*\n    inet_pton\\+0x0 +libc.so.6"));
  const Outcome outcome = tracer.Interrupt();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, EndsWith(fmt::format("\n{}, {}, 0 lost, 0 cut stacks\n",
                                                Counted(calls, "hit"), Counted(calls, "sample"))));
}

TEST_F(RealPrograms, ARecordedPingReplaysAsPerfScriptWouldPrintIt) {
  ASSERT_EQ(RunClient(Words{"record", "libc:inet_pton", "-o", Path("ping"), "--"} + Ping()).status,
            0);
  const Words view{"--format", "perf", "--no-inline", "--max-stack", "3"};
  const std::string replayed = RunClient(Words{"replay", Path("ping")} + view).out;
  EXPECT_THAT(
      replayed,
      MatchesRegex(
          "(.*\n\n)?"
          "ping +[0-9]+ \\[[0-9]{3}\\] +[0-9]+\\.[0-9]{6}: probe_libc:inet_pton: \\([0-9a-f]+\\)\n"
          "\t[ 0-9a-f]{16} inet_pton\\+0x0 \\(/usr/lib/[a-z0-9_]+-linux-gnu/libc.so.6\\)\n"
          "\t[ 0-9a-f]{16} getaddrinfo\\+0x[0-9a-f]+ "
          "\\(/usr/lib/[a-z0-9_]+-linux-gnu/libc.so.6\\)\n"
          "\t[ 0-9a-f]{16} \\[unknown\\] \\((/usr)?/bin/ping\\)\n\n"));
  // Two runs differ in the first line of each sample: in pid, time and load address.
  const std::string live =
      RunClient(Words{"probe", "libc:inet_pton"} + view + Words{"--"} + Ping()).out;
  const auto frames = [](const std::string& text) {
    std::vector<std::string_view> lines = Split(text, '\n');
    std::erase_if(lines, [](std::string_view line) { return line.starts_with("ping "); });
    return lines;
  };
  EXPECT_EQ(frames(live), frames(replayed));
}

struct Case {
  const char* name;
  const char* function;
  Words command;
};

class AgainstGdb : public KernelTest, public ::testing::WithParamInterface<Case> {};

// As gdb_stacks.py prints it.
std::string Describe(const JsonRecord& sample) {
  std::string text = "STACK";
  for (const JsonFrame& frame : sample.stack) {
    const std::string place =
        frame.inlined ? "inlined" : fmt::format("{}+{:#x}", BaseName(frame.module), frame.address);
    text += " " + place;
  }
  return text;
}

// gdb is no judge of lines: it gives a call that follows an inlined function a line of that one.
void ExpectLinesOfAddr2line(const Trace& trace) {
  // By module and address, the lines of a real frame and those inlined into it, innermost first.
  std::map<std::string, std::map<uint64_t, std::vector<uint64_t>>> ours;
  for (const JsonRecord& sample : trace.samples) {
    std::vector<uint64_t> lines;
    for (const JsonFrame& frame : sample.stack) {
      lines.push_back(frame.line);
      if (!frame.inlined) ours[frame.module][frame.address] = std::exchange(lines, {});
    }
  }
  for (const auto& [module, by_address] : ours) {
    Words command{"addr2line", "--addresses", "--inlines", "-e", module};
    for (const auto& [address, lines] : by_address) command.push_back(fmt::format("{:x}", address));
    const std::string answer = RunCommand(command).out;
    std::map<uint64_t, std::vector<uint64_t>> theirs;
    uint64_t address = 0;
    for (std::string_view text : Split(answer, '\n')) {
      if (text.starts_with("0x")) {
        address = ParseNumber<uint64_t>(text.substr(2), 16).value_or(0);
        continue;
      }
      text = text.substr(0, text.find(" (discriminator"));
      theirs[address].push_back(
          ParseNumber<uint64_t>(text.substr(text.rfind(':') + 1)).value_or(0));
    }
    // A probe's own frame is that of its function, whatever the first instruction was inlined from.
    const JsonFrame& probed = trace.samples.at(0).stack.at(0);
    if (module == probed.module) theirs[probed.address] = {theirs.at(probed.address).back()};
    EXPECT_EQ(by_address, theirs) << module;
  }
}

TEST_P(AgainstGdb, CountsAndStacksAgree) {
  const Case& run = GetParam();
  const Outcome gdb =
      RunCommand(Words{fmt::format("FUNCTION={}", run.function), "gdb", "-q", "-nx", "-batch", "-x",
                       SourceFile("tests/kernel/gdb_stacks.py"), "--args"} +
                 run.command);
  const Trace trace =
      RunJson(Words{"probe", fmt::format("libc:{}", run.function), "--"} + run.command);
  ASSERT_THAT(gdb.out, HasSubstr(fmt::format("CALLS {}\n", trace.samples.size()))) << gdb.err;
  EXPECT_EQ(trace.CompleteStacks(), trace.samples.size());

  size_t compared = 0;
  for (const std::string_view line : Split(gdb.out, '\n')) {
    if (!line.starts_with("STACK")) continue;
    // gdb goes on past the loader's entry point, into what is not a frame.
    const std::string ours = Describe(trace.samples.at(compared++));
    const bool ends_in_loader =
        trace.samples[compared - 1].stack.back().module.find("/ld-") != std::string::npos;
    ASSERT_EQ(ends_in_loader ? line.substr(0, ours.size()) : line, ours) << "call " << compared;
  }
  EXPECT_GT(compared, 0);
  ExpectLinesOfAddr2line(trace);
}

INSTANTIATE_TEST_SUITE_P(
    , AgainstGdb,
    ::testing::Values(
        Case{"ping", "inet_pton", Ping()}, Case{"sqlite3", "__libc_malloc", Inserts(20)},
        Case{"bash", "write", {"bash", "-c", "f() { [ $1 = 0 ] || f $(($1 - 1)); echo $1; }; f 4"}},
        Case{"perl",
             "write",
             {"perl", "-e", "$| = 1; print for sort { print $/; $a <=> $b } 3, 1, 2; print $/"}}),
    [](const auto& run) { return run.param.name; });

std::vector<std::vector<JsonFrame>> StacksOf(const Trace& trace) {
  std::vector<std::vector<JsonFrame>> stacks;
  for (const JsonRecord& sample : trace.samples) stacks.push_back(sample.stack);
  return stacks;
}

TEST_F(RealPrograms, TheKernelAndTheDaemonWalkTheSameStacks) {
  // The shell runs it twice, so that its unwind rules are uploaded by the second time.
  const Words arguments = Words{"probe",
                                "libc:malloc",
                                "--follow",
                                "--",
                                "sh",
                                "-c",
                                R"("$@"; read -r go; exec "$@")",
                                "sh",
                                Program("sql_shell"),
                                Inserts(17).back()};
  const auto run = [&] {
    Tracer tracer(JsonClient(arguments));
    tracer.AwaitErr("17\n");
    tracer.AwaitOut("sqlite3_step");
    return tracer.Wait();
  };
  const Trace mixed = run();
  StartDaemon({"--no-kernel-unwind"});
  const Trace copied = run();

  EXPECT_EQ(copied.summary.at("copied_stacks"), copied.samples.size());
  EXPECT_LT(mixed.summary.at("copied_stacks"), mixed.samples.size() * 9 / 10);
  ASSERT_GT(mixed.samples.size(), 1000);
  EXPECT_TRUE(StacksOf(mixed) == StacksOf(copied));
}

TEST_F(RealPrograms, ProbingMallocEverywhereCausesNoFeedback) {
  const Words arguments{"probe", "libc:malloc", "libc:write", "--max-stack", "2"};
  Tracer first(JsonClient(arguments));
  const uint64_t client = first.pid();
  const Trace second = RunJson(arguments + Words{"--", "ls", "/"});
  const Trace everything = first.Stop();
  EXPECT_EQ(everything.summary.at("lost"), 0);
  size_t by_ls = 0;
  for (const JsonRecord& sample : everything.samples) {
    ASSERT_THAT(sample.comm, Not(StartsWith("pmud")));
    ASSERT_NE(sample.pid, client);
    if (sample.comm == "ls") ++by_ls;
  }
  EXPECT_EQ(by_ls, second.samples.size());
}

}  // namespace
}  // namespace pmud::test
