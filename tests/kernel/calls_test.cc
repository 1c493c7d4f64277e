// With -r, each return is paired with its own entry, every other call is reported as what it was,
// and the target behaves as it would untraced.
#include <csignal>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::IsSupersetOf;

class Calls : public KernelTest {
 protected:
  // The first argument is captured, and the program must print and exit as it does untraced.
  Trace TraceCalls(const std::string& program, const Words& functions, const Words& arguments,
                   const Words& options = {}) const {
    Words words{"probe", "-r"};
    for (const std::string& function : functions)
      words.push_back(Program(program) + ":" + function);
    const Words command = Words{Program(program)} + arguments;
    Trace trace = RunJson(words + Words{"-a", "n=arg0:s64"} + options + Words{"--"} + command);
    EXPECT_EQ(trace.status, 0) << trace.err;
    EXPECT_THAT(trace.err, HasSubstr(RunCommand(command).out));
    for (const JsonRecord& sample : trace.samples) {
      EXPECT_EQ(sample.numbers.contains("duration_ns"), sample.ended == "return") << sample.Call();
    }
    if (RunsWithFast()) {
      EXPECT_EQ(trace.summary.at("engines/uprobe/functions"), 0) << trace.err;
    }
    return trace;
  }

  static void ExpectEachReturnsItsArgument(const Trace& trace, size_t depth) {
    ASSERT_EQ(trace.samples.size(), depth + 1);
    for (size_t n = 0; n <= depth; ++n) {
      const JsonRecord& sample = trace.samples[n];
      ASSERT_EQ(sample.Call(), fmt::format("{0}({1}) = {1}", sample.function, n));
      if (n == 0) continue;

      ASSERT_GT(sample.numbers.at("duration_ns"), trace.samples[n - 1].numbers.at("duration_ns"));
    }
  }

  const Words plain_{"--max-stack", "0", "-e", "none"};
};

class BothBuilds : public Calls, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, BothBuilds, ::testing::Values("calls", "calls_stripped"),
                         [](const auto& build) { return build.param; });

TEST_F(Calls, OneThatThrowsToMainEndsAsUnwoundAndKeepsItsStack) {
  const Trace trace = TraceCalls("calls", {"thrower"}, {"throw"});
  ASSERT_THAT(trace.Calls(), ElementsAre("thrower(1) unwound"));
  EXPECT_THAT(trace.samples[0].FunctionsUpTo("main"), ElementsAre("thrower", "main"));
  EXPECT_TRUE(trace.samples[0].stack_complete);
}

TEST_P(BothBuilds, ACatchReturnsThoughNoBranchLeadsToIt) {
  EXPECT_THAT(TraceCalls(GetParam(), {"thrower", "catcher"}, {"catch", "4"}).Calls(),
              UnorderedElementsAre("thrower(0) = 0", "catcher(0) = 100", "thrower(1) unwound",
                                   "catcher(1) = -1", "thrower(2) = 2", "catcher(2) = 102",
                                   "thrower(3) unwound", "catcher(3) = -1"));
}

TEST_P(BothBuilds, TailJumpsAreFollowedFromTheFirstCall) {
  const Trace trace = TraceCalls(GetParam(), {"jumps", "jumps_by_plt", "branches_away", "switches"},
                                 {"jump", "7"}, plain_);
  Words expected;
  for (int n = 0; n < 7; ++n) {
    expected = expected +
               Words{fmt::format("jumps({}) = {}", n, 2 * (n + 1)),
                     fmt::format("jumps_by_plt({}) = {}", n, 5 * (n + 1)),
                     fmt::format("branches_away({}) = {}", n, n > 1 ? 2 * n : 5),
                     fmt::format("switches({}) = {}", n, std::array{11, 7, 20, 2, -4, 8, 0}[n])};
  }
  EXPECT_THAT(trace.Calls(), ::testing::UnorderedElementsAreArray(expected));
}

TEST_F(Calls, ATailJumpToAnIfuncIsFollowedFromTheFirstCall) {
  const Trace trace = ProbeProgram("strings", "length", {"3"}, {"-r"});
  EXPECT_THAT(trace.err, HasSubstr("calls may end in strlen,"));
  ASSERT_EQ(trace.samples.size(), 3);
  for (const JsonRecord& sample : trace.samples) EXPECT_EQ(sample.retval, "7");
}

TEST_F(Calls, ACallerAndTheFunctionThatItJumpsToBothReturn) {
  EXPECT_THAT(TraceCalls("calls", {"jumps", "target"}, {"jump", "1"}).Calls(),
              UnorderedElementsAre("target(1) = 2", "jumps(0) = 2", "target(100) = 200"));
  const Trace chain = TraceCalls("calls", {"is_*"}, {"parity", "300"}, plain_);
  ASSERT_EQ(chain.samples.size(), 301);
  for (size_t n = 0; n <= 300; ++n)
    EXPECT_EQ(chain.samples[n].Call(),
              fmt::format("is_{}({}) = 1", n % 2 == 0 ? "even" : "odd", n));
}

TEST_F(Calls, AJumpByPointerIsFollowedFromWhenItIsFirstSeen) {
  Puppet program({Program("calls"), "pointer"});
  Tracer tracer(JsonClient(
      {"probe", "calls:jumps_by_pointer", "-r", "-a", "n=arg0:s64", "-p", program.pid_text()}));
  program.Do("");
  tracer.AwaitErr("now following tail jumps to other_target");
  program.Do("");
  EXPECT_THAT(tracer.Stop().Calls(),
              ElementsAre("jumps_by_pointer(0) tail-call", "jumps_by_pointer(3) = 12"));
}

TEST_F(Calls, ALoopToTheEntryIsOneCallAndDataIsNoExit) {
  EXPECT_THAT(TraceCalls("calls", {"loops_back", "has_data_inside"}, {"assembly", "5"}).Calls(),
              UnorderedElementsAre("loops_back(5) = 9", "has_data_inside(5) = 195"));
}

TEST_F(Calls, RecursionPairsAtAnyDepth) {
  const Trace shallow = TraceCalls("calls", {"descend"}, {"descend", "100"});
  ExpectEachReturnsItsArgument(shallow, 100);
  EXPECT_EQ(std::ranges::count(shallow.samples[10].Functions(), "descend"), 91);
  // More than the first table holds.
  const Trace deep = RunJson({"stat", Program("calls") + ":descend", "-r", "-a", "n=arg0:s64",
                              "--if", "retval == n", "--", Program("calls"), "descend", "20000"});
  EXPECT_EQ(deep.rows.at(0).numbers.at("ended.return"), 20'001);
}

TEST_F(Calls, ALongjmpUnwindsWhatItPasses) {
  std::map<std::string, int> counts;
  for (const std::string& call : TraceCalls("calls", {"leaps", "lands"}, {"leap", "2"}).Calls())
    ++counts[call];
  EXPECT_THAT(counts, ElementsAre(Pair("lands(2) = 77", 2), Pair("leaps(0) unwound", 2),
                                  Pair("leaps(1) unwound", 2), Pair("leaps(2) unwound", 2)));
}

TEST_F(Calls, AFiberReturnsOnAnotherThreadAndHasNoCounts) {
  const Trace trace = TraceCalls("calls", {"yields"}, {"fiber"}, {"-e", "task-clock"});
  ASSERT_THAT(trace.Calls(), ElementsAre("yields(41) = 42"));
  EXPECT_EQ(trace.samples[0].counters.at("task-clock"), std::nullopt);
}

TEST_F(Calls, ASwapcontextReturnsWhenItsContextIsResumed) {
  const Trace trace = RunJson({"probe", "libc:swapcontext", "-r", "--", Program("calls"), "fiber"});
  // setcontext resumes the last. On x86-64 it does so as longjmp would, past swapcontext's exits.
  const char* last = kIsArm64 ? "swapcontext() = 0" : "swapcontext() unwound";
  EXPECT_THAT(trace.Calls(), ElementsAre("swapcontext() = 0", "swapcontext() = 0", last));
}

TEST_F(Calls, OneThatExitsOrExecsEndsAsExit) {
  EXPECT_THAT(TraceCalls("calls", {"quits"}, {"quit"}).Calls(), ElementsAre("quits(0) exit"));
  EXPECT_THAT(RunJson({"probe", "libc:execve", "-r", "-a", "path=arg0:str", "--", "sh", "-c",
                       "exec /bin/true"})
                  .Calls(),
              ElementsAre("execve(\"/bin/true\") exit"));
}

TEST_F(Calls, AtTheEndOfATraceOneUnderWayIsPending) {
  Child program({"sh", "-c", "read line; exec $0 wait", Program("calls")});
  Tracer tracer(JsonClient({"probe", Program("calls") + ":thrower", Program("calls") + ":waits",
                            "-r", "-p", program.pid_text()}));
  program.Write("\n");
  program.AwaitOut("waiting\n");
  // The daemon finds this one by itself, with no further hit.
  EXPECT_THAT(tracer.AwaitOut("\n"), HasSubstr("\"ended\":\"unwound\""));
  EXPECT_THAT(tracer.Stop().Calls(), ElementsAre("thrower() unwound", "waits() pending"));
  EXPECT_THAT(program.Finish().out, HasSubstr("result -2"));
}

TEST_F(Calls, StoppingInMidFlowInventsNoEnding) {
  Puppet puppet;
  puppet.Write("f 100000000000\n");
  const Trace trace = RunJson({"stat", "puppet:f", "-r", "-p", puppet.pid_text(), "-d", "700ms"});
  EXPECT_GE(trace.rows.at(0).numbers.at("ended.return"), trace.rows[0].count - 1);
  EXPECT_FALSE(trace.rows[0].numbers.contains("ended.unwound"));
  EXPECT_EQ(trace.summary.at("lost"), 0);
}

TEST_F(Calls, FaultsAndSwitchesAreThoseOfTheThreadsOwnRusageUnderMigration) {
  const Trace trace =
      TraceCalls("calls", {"touches"}, {"touch"},
                 {"-e", "page-faults,context-switches", "--if", "n >= 100", "--max-stack", "0"});
  ASSERT_EQ(trace.samples.size(), 40);
  size_t exact_switches = 0;
  for (const JsonRecord& sample : trace.samples) {
    const uint64_t own = std::stoull(sample.retval);
    EXPECT_EQ(sample.counters.at("page-faults"), std::stoull(sample.args.at("n")));
    EXPECT_EQ(sample.counters.at("page-faults"), own / 1000);
    // The thread may also be preempted just outside its own two readings.
    EXPECT_GE(sample.counters.at("context-switches"), own % 1000);
    if (sample.counters.at("context-switches") == own % 1000) ++exact_switches;
    EXPECT_GT(sample.numbers.at("off_cpu_ns"), 0);
    EXPECT_EQ(sample.numbers.at("on_cpu_ns") + sample.numbers.at("off_cpu_ns"),
              sample.numbers.at("duration_ns"));
  }
  EXPECT_GE(exact_switches, 20);
}

TEST_F(Calls, SlowerThanKeepsOnlyTheSlowWithTheirStringsAndStacks) {
  const Trace trace = TraceCalls("calls", {"naps"}, {"nap", "200"},
                                 {"--slower-than", "300ms", "-a", "text=arg1:str"});
  ASSERT_THAT(trace.Calls(),
              ElementsAre("naps(400, \"slow\") = 400", "naps(600, \"slowest\") = 600"));
  EXPECT_EQ(trace.summary.at("hits"), 2);
  EXPECT_GT(trace.samples[0].numbers.at("duration_ns"), 400e6);
  // It is taken at the return, and must be the entry's.
  EXPECT_EQ(trace.samples[0].stack,
            TraceCalls("calls", {"naps"}, {"nap", "0"}).samples.at(0).stack);
}

TEST_F(Calls, AUretprobePairsAndSaysWhatItLoses) {
  ExpectEachReturnsItsArgument(TraceCalls("calls", {"descend"}, {"descend", "20"}, {"--uretprobe"}),
                               20);
  EXPECT_THAT(TraceCalls("calls", {"jumps", "target"}, {"jump", "1"}, {"--uretprobe"}).Calls(),
              UnorderedElementsAre("target(1) = 2", "jumps(0) = 2", "target(100) = 200"));
  const Trace deep =
      TraceCalls("calls", {"descend"}, {"descend", "99"}, plain_ + Words{"--uretprobe"});
  EXPECT_EQ(deep.samples.size(), 64);
  EXPECT_EQ(deep.summary.at("lost"), 36);
  EXPECT_THAT(deep.err, HasSubstr("at most 64 uretprobes"));
}

TEST_F(Calls, StacksStayRightBeneathAnothersUretprobe) {
  const auto stacks = [&] {
    const Trace trace = ProbeProgram("chain", "c", {"300"}, {"-e", "none", "--by", "stack"});
    EXPECT_EQ(trace.rows.size(), 1);
    return trace.rows.at(0).stack;
  };
  const std::vector<JsonFrame> alone = stacks();
  Tracer other(JsonClient({"stat", Program("chain") + ":[ab]", "--uretprobe"}));
  EXPECT_EQ(stacks(), alone);

  // By now the kernel walks this one.
  Puppet puppet;
  Tracer outer(JsonClient({"stat", "puppet:use_plugin", "--uretprobe", "-p", puppet.pid_text()}));
  Tracer inner(JsonClient(ProbeF(puppet)));
  for (int i = 0; i < 3; ++i) {
    puppet.Do("plugin " + Program("libfirst.so"));
    inner.AwaitOut("\n");
  }
  const Trace trace = inner.Stop();
  EXPECT_EQ(trace.CompleteStacks(), 3);
  EXPECT_EQ(trace.summary.at("copied_stacks"), 1);
  EXPECT_EQ(trace.samples.at(2).stack, trace.samples[0].stack);
}

TEST_F(Calls, GoSurvivesAndPairsAsItsStacksGrowAndMove) {
  ExpectEachReturnsItsArgument(TraceCalls("calls_go", {"main.descend"}, {"descend"}, plain_), 3000);
  const Trace naps = TraceCalls("calls_go", {"main.nap"}, {"nap"});
  ASSERT_EQ(naps.samples.size(), 40);
  for (const JsonRecord& sample : naps.samples) {
    EXPECT_EQ(std::stoi(sample.retval), std::stoi(sample.args.at("n")) + 1000);
    EXPECT_GE(sample.numbers.at("duration_ns"), 20e6);
  }
  EXPECT_THAT(TraceCalls("calls_go", {"main.fail", "main.survive"}, {"panic"}).Calls(),
              UnorderedElementsAre("main.fail(0) = 0", "main.survive(0) = 0",
                                   "main.fail(1) unwound", "main.survive(1) = -1"));
}

TEST_F(Calls, GoMayNameAFunctionCold) {
  for (const char* program : {"calls_go", "calls_go_stripped"}) {
    EXPECT_THAT(TraceCalls(program, {"main.cold"}, {"cold"}, plain_).Calls(),
                ElementsAre("main.cold(4) = 5"));
  }
}

TEST_F(Calls, AUretprobeOnGoIsRefused) {
  const Outcome outcome = RunClient({"probe", Program("calls_go") + ":main.nap", "--uretprobe"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("would crash a Go program"));
}

TEST_F(Calls, RustCatchesItsPanics) {
  EXPECT_THAT(TraceCalls("calls_rust", {"calls::work::risky"}, {}, plain_).Calls(),
              UnorderedElementsAre("calls::work::risky(0) = 10", "calls::work::risky(1) unwound",
                                   "calls::work::risky(2) = 12", "calls::work::risky(3) unwound"));
}

TEST_F(Calls, ATargetOutlivesADaemonThatIsKilledInMidCall) {
  Child program({"sh", "-c", "read line; exec $0 wait", Program("calls")});
  Tracer tracer(
      JsonClient({"probe", Program("calls") + ":waits", "--uretprobe", "-p", program.pid_text()}));
  program.Write("\n");
  program.AwaitOut("waiting\n");
  EndDaemon(SIGKILL);
  EXPECT_THAT(program.Finish().out, HasSubstr("result -2"));
}

TEST_F(Calls, MaxRateTakesTheExitsAwayToo) {
  Puppet puppet;
  Tracer tracer(JsonClient(
      Words{"probe", "puppet:[fg]", "-r", "-p", puppet.pid_text(), "--max-rate", "50"} + plain_));
  puppet.Do("f 5000");
  tracer.AwaitErr("detached puppet:f");
  EXPECT_TRUE(Eventually([&] { return puppet.Do("probed") == "f0 g1 done\n"; }));
  puppet.Do("g 5");
  EXPECT_THAT(tracer.Stop().HitsByFunction(), IsSupersetOf({Pair("g", 5)}));
}

}  // namespace
}  // namespace pmud::test
