// With --fast, pmud's code runs in the target. Whatever the target does, it behaves as it would
// untraced, and each hit is delivered or counted as lost.
#include <sched.h>

#include <csignal>

#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

// tests/programs/hazards.c, ready for orders.
class Hazards : public PatchTest {
 protected:
  void SetUp() override {
    PatchTest::SetUp();
    program_.emplace(Words{OwnProgram("hazards")});
  }

  Words Fast(const std::string& command, const Words& options = {}) const {
    return JsonClient(Words{command, "--fast", "hazards:f", "-p", program_->pid_text()} + options);
  }

  // Returns the number that the program answers with: usually how often it has called f in all.
  uint64_t Do(const std::string& order) { return std::stoull(program_->Do(order)); }

  // The program gives f the caller's tid.
  static void ExpectEachCallHasItsOwnTid(const Trace& trace) {
    for (const JsonRecord& call : trace.samples)
      EXPECT_EQ(call.retval, std::to_string(call.tid * 1'000'003));
  }

  std::optional<Puppet> program_;
};

TEST_F(Hazards, ASmallStackIsEnough) {
  const int more_on_arm64 = kIsArm64 ? 256 : 0;
  const std::map<Words, int> bytes_by_options{
      {{"-r", "--slowest", "1", "--max-stack", "0", "-e", "none"}, 640},
      {{"-r", "--slowest", "1", "--max-stack", "9", "-a", "n=arg0:s64"}, 1280}};
  int calls = 0;
  for (const auto& [options, bytes] : bytes_by_options) {
    Tracer tracer(Fast("stat", options));
    EXPECT_EQ(Do(fmt::format("small-stack {}", bytes + more_on_arm64)), ++calls);
    ExpectAllPatched(tracer.Stop());
  }
}

TEST_F(Hazards, AHitInAHandlerThatInterruptsAnotherIsDeliveredOrLost) {
  for (const char* order : {"signals 2000", "signals-on-stack 2000"}) {
    const uint64_t before = Do("call 0");
    Tracer tracer(Fast("stat", {"-r"}));
    const uint64_t calls = Do(order) - before;
    const Trace trace = tracer.Stop();
    EXPECT_EQ(trace.summary.at("engines/patch/hits"), calls) << order;
    EXPECT_LE(trace.summary.at("lost"), 2000);
    EXPECT_EQ(trace.rows.at(0).numbers.at("ended.return"), trace.rows[0].count);
    EXPECT_THAT(trace.err, HasSubstr("in signal handlers that had interrupted another hit"));
  }
}

TEST_F(Hazards, AThreadThatLeapsOutOfAHitIsStillTraced) {
  Tracer tracer(Fast("stat", {"-r", "--by", "pid"}));
  Do("leap-from-handlers");
  const uint64_t interrupted_calls = Do("signals 300");
  Do("call 1000000");
  const Trace trace = tracer.Stop();
  // The program does not count a call that it leaps out of.
  EXPECT_GE(trace.summary.at("hits"), interrupted_calls + 1'000'000);
  EXPECT_LE(trace.summary.at("hits"), interrupted_calls + 1'000'000 + 300);
  EXPECT_LE(trace.summary.at("lost"), 300);
}

TEST_F(Hazards, ThreadsThatShareTheirTlsAndTheirStackAreNeverMistaken) {
  Tracer tracer(Fast("probe", {"-r"}));
  Do("bare-threads 50");
  Do("vfork");
  const Trace trace = tracer.Stop();
  ExpectEachCallHasItsOwnTid(trace);
  EXPECT_EQ(trace.summary.at("engines/patch/hits"), 101);
  EXPECT_EQ(trace.samples.size() + trace.summary.at("lost"), 101);
  EXPECT_EQ(trace.samples.back().tid, program_->pid());
  // On arm64 nothing else tells threads apart, so their hits are lost for as long as both live.
  EXPECT_EQ(CountOf(trace.err, "in threads that share or change their thread pointer"), kIsArm64);
  EXPECT_EQ(trace.summary.at("lost") == 0, !kIsArm64);
}

TEST_F(Hazards, AHitHasTheCpuThatItRanOnFromAThreadsStart) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (int cpu = 0; cpu < 2; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) GTEST_SKIP() << "this needs the CPUs 0 and 1";
    const std::string program = OwnProgram("hazards");
    const Trace trace = TraceUnchanged({"probe", "--follow", program + ":f"},
                                       {"taskset", "-c", std::to_string(cpu), "sh", "-c",
                                        "printf 'call 1\\nthread\\nfork\\n' | $0", program});
    ExpectAllPatched(trace);
    EXPECT_THAT(trace.samples, testing::SizeIs(4));
    EXPECT_THAT(trace.samples, testing::Each(testing::Field(&JsonRecord::cpu, cpu)));
    EXPECT_THAT(ReadWhole(Path("trace")), Not(HasSubstr(R"("cpu":null)")));
  }
}

TEST_F(Hazards, AChildIsTracedOnlyIfItIsFollowed) {
  for (const Words& options : {Words{"-r"}, Words{"-r", "--follow"}}) {
    Tracer tracer(Fast("probe", options));
    Do("fork");
    Do("vfork");
    const Trace trace = tracer.Stop();
    const bool follows = options.size() == 2;
    ExpectAllPatched(trace);
    ExpectEachCallHasItsOwnTid(trace);
    EXPECT_EQ(trace.samples.size(), follows ? 4 : 2);
    EXPECT_EQ(trace.HitsByPid().size(), follows ? 3 : 1);
    EXPECT_EQ(trace.summary.at("untraced_children"), follows ? 0 : 2);
  }
}

TEST_F(Hazards, AChildThatIsNotFollowedLosesThePatchesThatItInherited) {
  Puppet puppet({OwnProgram("puppet")});
  const std::string before = StateOfCode(puppet.pid());
  Tracer tracer(JsonClient({"probe", "--fast", "puppet:f", "-p", puppet.pid_text()}));
  ASSERT_NE(StateOfCode(puppet.pid()), before);
  puppet.Do("fork");
  const pid_t child =
      std::stoi(ReadWhole(fmt::format("/proc/{0}/task/{0}/children", puppet.pid())));
  EXPECT_EQ(StateOfCode(child), before);
  EXPECT_THAT(ReadWhole(fmt::format("/proc/{}/status", child)), HasSubstr("TracerPid:\t0\n"));
}

TEST_F(Hazards, ALibraryIsPatchedBeforeItsConstructorRunsEachTimeThatItIsLoaded) {
  const std::string library = OwnProgram("libgreeter.so");
  const std::string script =
      "use DynaLoader; DynaLoader::dl_unload_file(DynaLoader::dl_load_file($ARGV[0])) for 1..20";
  const Trace trace =
      TraceUnchanged({"probe", "-r", library + ":greet"}, {"perl", "-e", script, library});
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.Calls(), Words(20, "greet() = 1"));
}

TEST_F(Hazards, ALibraryThatIsTouchedIsStillPatchedAndOneThatIsRewrittenIsNot) {
  const std::string plugin = CopyIn(Program("libfirst.so"), "plugin.so");
  Puppet puppet({OwnProgram("puppet")});
  Tracer tracer(JsonClient({"stat", "--fast", plugin + ":in_first", "-p", puppet.pid_text()}));
  Shell("touch -d tomorrow plugin.so");
  puppet.Do("plugin " + plugin);
  CopyIn(Program("libother.so"), "plugin.so");
  puppet.Do("plugin " + plugin);
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("engines/patch/hits"), 1);
  EXPECT_THAT(trace.err, HasSubstr("plugin.so has changed since pmud read it"));
}

TEST_F(Hazards, TracingGoesOnAfterTheMainThreadsExitAndAnExecByAnotherThread) {
  for (const char* order : {"leave-main-thread", "exec-from-thread"}) {
    Puppet puppet({OwnProgram("puppet")});
    Tracer tracer(JsonClient({"stat", "--fast", "puppet:f", "-p", puppet.pid_text()}));
    puppet.Do("f 2");
    puppet.Do(order);
    puppet.Do("f 3");
    EXPECT_EQ(tracer.Stop().summary.at("engines/patch/hits"), 5) << order;
  }
}

TEST_F(Hazards, AProgramThatMovesItsCodeToOtherMemoryKeepsItsPatches) {
  const std::string program = OwnProgram("restless");
  ExpectAllPatched(TraceUnchanged({"stat", "-r", program + ":untouched"}, {program, "copy"}));
}

TEST_F(Hazards, AStaticProgramIsPatchedFromItsStartAndAfterAnExec) {
  const std::string program = OwnProgram("hazards_static");
  const Trace trace = TraceUnchanged({"stat", "-r", program + ":*", "--follow"},
                                     {"sh", "-c", "echo call 77 | env $0", program});
  EXPECT_THAT(trace.HitsByFunction(),
              testing::IsSupersetOf({Pair("_start", 1), Pair("main", 1), Pair("f", 77)}));
  EXPECT_GT(trace.summary.at("engines/patch/functions"), 900);
}

TEST_F(Hazards, AFilterThatKillsForAnyMappingDoesNotSeePmuds) {
  Do("filter");
  const std::string before = StateOfCode(program_->pid());
  Tracer tracer(Fast("probe", {"-r"}));
  EXPECT_EQ(Do("call 5"), 5);
  ExpectAllPatched(tracer.Stop());
  EXPECT_EQ(Do("call 5"), 10);
  EXPECT_EQ(StateOfCode(program_->pid()), before);
}

TEST_F(Hazards, SeccompsStrictModeWhichForbidsTheClockIsSurvived) {
  Do("strict");
  Tracer tracer(Fast("probe", {"-r"}));
  EXPECT_EQ(Do("call 5"), 5);
  const Trace trace = tracer.Stop();
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.samples.size(), 5);
  EXPECT_EQ(program_->Finish().status, 0);
}

TEST_F(Hazards, AProgramThatUsesGsLosesHitsOrGetsUprobesAndIsToldSo) {
  if (kIsArm64) GTEST_SKIP() << "only x86-64 has that register";
  Tracer patched(Fast("probe"));
  Do("call 2");
  Do("gs");
  Do("call 3");
  const Trace first = patched.Stop();
  EXPECT_THAT(first.summary, testing::IsSupersetOf({Pair("samples", 2), Pair("lost", 3)}));
  EXPECT_THAT(first.err, HasSubstr("in threads that use the GS register"));

  Tracer uprobed(Fast("probe"));
  Do("call 4");
  const Trace second = uprobed.Stop();
  EXPECT_EQ(second.summary.at("engines/uprobe/hits"), 4);
  EXPECT_THAT(second.err, HasSubstr("cannot be patched: it uses the GS register"));
}

TEST_F(Hazards, AProcessUnderADebuggerGetsUprobes) {
  Child debugger({"gdb", "-q", "-nx", "-batch", "-p", program_->pid_text(), "-ex", "echo on\\n",
                  "-ex", "continue"});
  debugger.AwaitOut("on\n");
  Tracer tracer(Fast("probe"));
  Do("call 3");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("engines/uprobe/hits"), 3);
  EXPECT_THAT(trace.err, HasSubstr("a debugger, or another trace with --fast, is attached"));
}

TEST_F(Hazards, AnotherSessionsUprobeKeepsItsFunctionOnUprobes) {
  for (const Words& whom : {Words{"-p", program_->pid_text()}, Words{}}) {
    Tracer first(JsonClient(Words{"stat", OwnProgram("hazards") + ":f"} + whom));
    Tracer second(Fast("stat", {"hazards:one_call"}));
    Do("small-stack 4096");
    EXPECT_EQ(first.Stop().summary.at("hits"), 1);
    Do("small-stack 4096");
    EXPECT_THAT(second.Stop().summary, testing::IsSupersetOf({Pair("engines/uprobe/hits", 2),
                                                              Pair("engines/patch/hits", 2)}));
  }
}

TEST_F(Hazards, SessionsShareAFunctionAndEndInAnyOrder) {
  const Words of_everyone = JsonClient({"stat", "-r", OwnProgram("hazards") + ":f"});
  const Words with_stacks = JsonClient({"probe", "hazards:f", "-p", program_->pid_text()});
  const std::string before = StateOfCode(program_->pid());
  for (const Words& other : {Fast("stat", {"-r"}), of_everyone, with_stacks}) {
    for (const bool first_ends_first : {true, false}) {
      Tracer first(Fast("stat", {"-r", "hazards:one_call"}));
      Do("call 1");
      Tracer second(other);
      Do("call 10");
      Do("small-stack 4096");
      const Trace earlier = (first_ends_first ? first : second).Stop();
      Do("call 100");
      const Trace later = (first_ends_first ? second : first).Stop();

      const Trace& patched = first_ends_first ? earlier : later;
      EXPECT_EQ(patched.HitsByFunction().at("f"), first_ends_first ? 12 : 112);
      EXPECT_EQ((first_ends_first ? later : earlier).summary.at("hits"),
                first_ends_first ? 111 : 11);
      EXPECT_THAT(patched.err, HasSubstr("From now on, --fast uses uprobes for hazards:f. "));
      EXPECT_GE(patched.summary.at("engines/patch/hits"), 2);
      EXPECT_TRUE(Eventually([&] { return StateOfCode(program_->pid()) == before; }));
    }
  }
}

TEST_F(Hazards, AnotherDaemonIsRefusedOnlyThePatchedCode) {
  Tracer first(Fast("stat"));
  Child other({DaemonPath(), "--socket", Path("other")});
  other.AwaitErr("listening");
  const Words there{"--socket", Path("other")};
  const Outcome refused = RunCommand(Fast("stat", there));
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("a trace with --fast has patched that code"));

  Tracer second(
      JsonClient(Words{"stat", "--fast", "hazards:one_call", "-p", program_->pid_text()} + there));
  Do("small-stack 4096");
  ExpectAllPatched(first.Stop());
  Do("small-stack 4096");
  EXPECT_EQ(second.Stop().summary.at("engines/uprobe/hits"), 2);
}

TEST_F(Hazards, AFullRingIsACountedLossAndTheTargetDoesNotWait) {
  Tracer tracer(Fast("probe", {"--buffer", "64K"}));
  // Without the daemon each stack takes a trap, which is slow under emulation.
  const int calls = kIsArm64 ? 20'000 : 1'000'000;
  // On arm64 the daemon sees the end of the read that was asleep when it attached.
  Do("call 0");
  daemon().Signal(SIGSTOP);
  EXPECT_EQ(Do(fmt::format("call {}", calls)), calls);
  daemon().Signal(SIGCONT);
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("hits"), calls);
  EXPECT_GT(trace.summary.at("samples"), 0);
  EXPECT_GT(trace.summary.at("lost"), 0);
}

TEST_F(Hazards, ScribblingOverTheSharedMemoryCannotHurtTheDaemon) {
  int seed = 0;
  for (const char* command : {"probe", "stat"}) {
    for (const Words& options : {Words{}, Words{"-r"}}) {
      Tracer scribbled(Fast(command, options + Words{"-o", "/dev/null"}));
      Do(fmt::format("scribble {}", ++seed));
      EXPECT_EQ(scribbled.Interrupt().status, 0);
    }
  }
  Tracer tracer(Fast("probe"));
  Do("call 3");
  EXPECT_EQ(tracer.Stop().summary.at("engines/patch/hits"), 3);
}

TEST_F(Hazards, TimesAreThoseOfClockMonotonic) {
  constexpr uint64_t kToleranceNs = 20'000;
  Tracer tracer(Fast("probe"));
  const uint64_t before_ns = Do("time");
  Do("call 1");
  const uint64_t after_ns = Do("time");
  const Trace trace = tracer.Stop();
  EXPECT_GT(trace.samples.at(0).time_ns, before_ns - kToleranceNs);
  EXPECT_LT(trace.samples.at(0).time_ns, after_ns + kToleranceNs);
}

TEST_F(Hazards, AStoppedProcessIsPatchedAndStaysStopped) {
  const auto is_stopped = [&] { return StatusHas(program_->pid(), "(stopped)"); };
  program_->Signal(SIGSTOP);
  ASSERT_TRUE(Eventually(is_stopped));
  EXPECT_EQ(RunCommand(Fast("probe", {"-d", "1ms"})).status, 0);
  EXPECT_TRUE(Eventually(is_stopped));

  Tracer tracer(Fast("probe"));
  program_->Signal(SIGCONT);
  EXPECT_EQ(Do("call 2"), 2);
  ExpectAllPatched(tracer.Stop());
}

TEST_F(Hazards, WhatAPatchCannotDoIsDoneByUprobesWithANotice) {
  const std::map<Words, std::string> causes{{{"--max-rate", "1000"}, "--max-rate"},
                                            {{"--uretprobe"}, "--uretprobe"}};
  for (const auto& [options, cause] : causes) {
    Tracer tracer(Fast("probe", options));
    Do("call 3");
    const Trace trace = tracer.Stop();
    EXPECT_EQ(trace.summary.at("engines/uprobe/hits"), 3) << cause;
    EXPECT_THAT(trace.err, testing::ContainsRegex("--fast uses uprobes .*" + cause));
  }
}

}  // namespace
}  // namespace pmud::test
