// --why gives calls that are slow for a known reason the right kind, time, stack and waker.
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <csignal>

#include "tests/kernel/stopped_daemon.h"
#include "tests/kernel/why_fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsSupersetOf;

class Why : public WhyTest {
 protected:
  // Returns the `why` of the one call that the case makes.
  Json WhyOf(const std::string& name, const std::string& file = "none") {
    const std::vector<Json> samples =
        LinesOfType(RunCases("probe", {name}, {"--format", "json"}, file).out, "sample");
    EXPECT_EQ(samples.size(), 1);
    const Json& call = samples.at(0);
    EXPECT_EQ(SumOfParts(call.at("why")), call.at("duration_ns"));
    // The patch engine's clock may be off by a thousandth.
    EXPECT_LE(call.at("duration_ns"), seen_ns() + seen_ns() / 500);
    return call.at("why");
  }

  static void ExpectStack(const Json& holder, const Words& functions) {
    EXPECT_THAT(FunctionsOf(holder.at("stack")), IsSupersetOf(functions));
    EXPECT_EQ(holder.at("stack_complete"), true) << holder.dump();
  }

  // Expects one long wait in `function`, which the thread `comm` ends in `waking_function`.
  static Json ExpectWoken(const Json& why, const std::string& kind, const std::string& function,
                          const std::string& comm, const std::string& waking_function) {
    Json wait = LongestWait(why, kind);
    EXPECT_GE(wait.at("duration_ns"), kDelayNs);
    EXPECT_LE(wait.at("duration_ns"), BlockedNs(why, kind));
    EXPECT_EQ(wait.at("count"), 1);
    ExpectStack(wait, {function, "handle", "main"});
    EXPECT_EQ(wait.at("waker").at("comm"), comm) << wait.dump();
    ExpectStack(wait.at("waker"), {waking_function});
    return wait;
  }

  static uint64_t SamplesIn(const Json& why, const std::string& function) {
    uint64_t samples = 0;
    for (const Json& entry : why.at("profile")) {
      if (std::ranges::count(FunctionsOf(entry.at("stack")), function) > 0)
        samples += entry.at("samples").get<uint64_t>();
    }
    return samples;
  }
};

class WhyOnDisk : public Why {
 protected:
  void SetUp() override {
    Why::SetUp();
    struct statfs system {};
    ASSERT_EQ(statfs("/var/tmp", &system), 0);
    if (system.f_type == TMPFS_MAGIC) GTEST_SKIP() << "/var/tmp is on no disk";
    const Fd created(mkstemp(file_.data()));
    ASSERT_TRUE(created.valid());
  }
  void TearDown() override {
    unlink(file_.c_str());
    Why::TearDown();
  }

  // A quick disk may have answered before the thread gets to wait for it.
  Json WhyOfBlocked(const std::string& name) {
    Json why;
    EXPECT_TRUE(Eventually([&] {
      why = WhyOf(name, file_);
      return !why.at("blocked_ns").empty();
    }));
    return why;
  }

  std::string file_ = "/var/tmp/pmud-test-XXXXXX";
};

TEST_F(Why, AHeldLockNamesItsHolder) {
  const Json why = WhyOf("lock");
  const Json wait = ExpectWoken(why, "lock", "flush_log", "checkpointer", "sync_all");
  EXPECT_EQ(wait.at("syscall"), "futex");
  EXPECT_THAT(FunctionsOf(wait.at("kernel_stack")), Contains(HasSubstr("futex")));
  EXPECT_THAT(FunctionsOf(wait.at("kernel_stack")), Not(Contains(HasSubstr("bpf"))));
  EXPECT_NE(wait.at("waker").at("tid"), wait.at("waker").at("pid"));
  // On a crowded machine the wait for a CPU may be the larger part.
  if (why.at("runnable_ns") > kDelayNs) return;
  EXPECT_THAT(why.at("summary").get<std::string>(),
              ContainsRegex("^[0-9.]+ of [0-9.]+ m?s waiting for a lock in flush_log, released by "
                            "\"checkpointer\" in sync_all$"));
}

TEST_F(Why, SocketsAndPipesAreToldApartThoughBothAreRead) {
  for (const char* name : {"unix", "tcp", "pipe"}) {
    SCOPED_TRACE(name);
    const char* kind = name == std::string("pipe") ? "pipe" : "network";
    EXPECT_EQ(ExpectWoken(WhyOf(name), kind, "receive", "peer", "reply").at("syscall"), "read");
  }
}

TEST_F(Why, APollIsWokenByTheWriter) {
  ExpectWoken(WhyOf("poll"), "poll", "await_event", "peer", "reply");
}

TEST_F(Why, AChildThatExitsIsTheWaker) {
  const Json wait = LongestWait(WhyOf("child"), "child");
  EXPECT_GE(wait.at("duration_ns"), kDelayNs);
  EXPECT_EQ(wait.at("syscall"), "wait4");
  EXPECT_EQ(wait.at("waker").at("comm"), "waits");
}

// Whatever is running when the timer fires has nothing to do with it.
TEST_F(Why, SleepsAreJoinedAndHaveNoWaker) {
  const Child bystanders[] = {Child({"sh", "-c", "while :; do :; done"}),
                              Child({"sh", "-c", "while :; do :; done"})};
  const Json why = WhyOf("sleeps");
  const Json wait = LongestWait(why, "sleep");
  EXPECT_GE(wait.at("count"), 8);
  EXPECT_LE(wait.at("count"), 10);
  EXPECT_GE(BlockedNs(why, "sleep"), kDelayNs * 3 / 4);
  EXPECT_EQ(wait.at("syscall"), "clock_nanosleep");
  ExpectStack(wait, {"nap_often", "handle"});
  for (const Json& any : why.at("waits")) {
    if (any.at("kind") == "sleep") {
      EXPECT_EQ(any.at("waker"), nullptr) << any.dump();
    }
  }
  EXPECT_EQ(wait.at("woken_by"), "interrupt");
}

TEST_F(WhyOnDisk, ASyncWaitsForTheDisk) {
  const Json why = WhyOfBlocked("disk");
  const Json wait = LongestWait(why, "disk");
  EXPECT_EQ(wait.at("syscall"), "fsync");
  ExpectStack(wait, {"save", "handle"});
  EXPECT_EQ(why.at("blocked_ns").size(), 1) << why.dump();
  // It is the device, or one of the kernel's threads, and those have no stack.
  for (const Json& any : why.at("waits")) EXPECT_FALSE(any.at("waker").contains("stack")) << any;
}

TEST_F(WhyOnDisk, AnEvictedPageIsAPageFault) {
  const Json wait = LongestWait(WhyOfBlocked("evicted"), "page-fault");
  EXPECT_EQ(wait.at("syscall"), nullptr);
  EXPECT_EQ(FunctionsOf(wait.at("stack")).at(0), "touch_page");
}

TEST_F(Why, AMissingPageIsSuppliedByItsPager) {
  if (Puppet({Program("waits")}).Do("missing-page") == "-1\n")
    GTEST_SKIP() << "this kernel has no userfaultfd";
  const Json wait =
      ExpectWoken(WhyOf("missing-page"), "page-fault", "touch_page", "pager", "supply_page");
  EXPECT_EQ(wait.at("syscall"), nullptr);
}

TEST_F(Why, FaultsThatDoNotBlockShowInTheProfile) {
  const Json why = WhyOf("fresh-pages");
  uint64_t in_faults = 0;
  for (const Json& entry : why.at("profile")) {
    if (entry.value("in_kernel", "") == "page-fault")
      in_faults += entry.at("samples").get<uint64_t>();
  }
  EXPECT_GT(in_faults, SamplesIn(why, "fill_memory") / 4) << why.dump();
}

// The two functions use 120 and 40 ms of CPU time.
TEST_F(Why, ABusyLoopShowsWhereItRan) {
  const Json why = WhyOf("busy");
  EXPECT_GE(why.at("running_ns"), 4 * kDelayNs * 95 / 100);
  EXPECT_GT(SamplesIn(why, "crunch"), SamplesIn(why, "tidy_up"));
  EXPECT_GT(SamplesIn(why, "tidy_up"), 0);
  ExpectStack(why.at("profile").at(0), {"compute", "handle", "main"});
  EXPECT_EQ(BlockedNs(why, "sleep") + BlockedNs(why, "lock"), 0);
}

// It shares its CPU with three threads that never rest.
TEST_F(Why, ACrowdedCpuIsRunnableTime) {
  const Json why = WhyOf("crowd");
  EXPECT_GE(why.at("running_ns"), kDelayNs * 95 / 100);
  EXPECT_GT(why.at("runnable_ns"), why.at("running_ns"));
  EXPECT_THAT(why.at("summary").get<std::string>(), HasSubstr("waiting for a CPU"));
}

TEST_F(Why, ACallIncludesTheWaitsOfTheCallsInsideIt) {
  const std::vector<Json> calls =
      LinesOfType(RunCases("probe", {"nested"}, {"--format", "json"}).out, "sample");
  ASSERT_EQ(calls.size(), 3);
  const uint64_t inner_ns = BlockedNs(calls[1].at("why"), "sleep");
  EXPECT_EQ(BlockedNs(calls[0].at("why"), "sleep"), 0);
  EXPECT_GE(inner_ns, kDelayNs * 3 / 4);
  EXPECT_GE(BlockedNs(calls[2].at("why"), "sleep"), inner_ns + kDelayNs * 3 / 4);
  for (const Json& call : calls) EXPECT_EQ(SumOfParts(call.at("why")), call.at("duration_ns"));
}

TEST_F(Why, ACallThatIsStuckSaysOnWhat) {
  const Json call =
      LinesOfType(RunCases("probe", {"deadlock"}, {"--format", "json"}).out, "sample").at(0);
  EXPECT_EQ(call.at("ended"), "pending");
  EXPECT_EQ(SumOfParts(call.at("why")), call.at("age_ns"));
  const Json wait = LongestWait(call.at("why"), "lock");
  EXPECT_GE(wait.at("duration_ns"), kDelayNs);
  EXPECT_EQ(wait.at("woken_by"), "nothing");
  ExpectStack(wait, {"flush_log", "get_stuck"});
}

TEST_F(Why, TheExitThatEndsAWaitHasReleasedNoLock) {
  Child tracer(
      JsonClient({"probe", "--why", Program("waits") + ":handle", "--", Program("waits")}));
  tracer.Write("deadlock\n");
  const std::string out = tracer.Finish().out;
  const Json call = LinesOfType(out.substr(out.find('{')), "sample").at(0);
  EXPECT_EQ(call.at("ended"), "exit");
  EXPECT_EQ(LongestWait(call.at("why"), "lock").at("woken_by"), "nothing");
}

TEST_F(Why, AWakerThatIsNotTracedHasItsStackToo) {
  ASSERT_EQ(mkfifo(Path("fifo").c_str(), 0600), 0);
  Puppet waker({CopyIn(Program("waits"), "stranger"), Path("fifo")});
  Puppet program({Program("waits"), Path("fifo")});
  Tracer tracer(JsonClient(TraceArguments("probe", program, {"-n", "1"})));
  program.Write("fifo\n");
  program.AwaitOut("waiting\n");
  waker.Do("wake " + program.pid_text());
  const Json why = LinesOfType(tracer.Finish().out, "sample").at(0).at("why");
  const Json wait = LongestWait(why, "pipe");
  EXPECT_EQ(wait.at("waker").at("pid"), waker.pid());
  EXPECT_EQ(wait.at("waker").at("comm"), "stranger");
  ExpectStack(wait.at("waker"), {"reply", "main"});
}

TEST_F(Why, AStopIsNotTakenForTheWaitThatItInterrupted) {
  ASSERT_EQ(mkfifo(Path("fifo").c_str(), 0600), 0);
  Puppet program({Program("waits"), Path("fifo")});
  Tracer tracer(JsonClient(TraceArguments("probe", program, {"-n", "1"})));
  program.Write("fifo\n");
  program.AwaitOut("waiting\n");
  program.Signal(SIGSTOP);
  ASSERT_TRUE(Eventually([&] { return StatusHas(program.pid(), "stop"); }));
  program.Signal(SIGCONT);
  WriteWhole(Path("fifo"), "!");
  const Json why = LinesOfType(tracer.Finish().out, "sample").at(0).at("why");
  EXPECT_EQ(LongestWait(why, "other").at("syscall"), nullptr);
}

TEST_F(Why, IsUnknownForACallThatChangesThread) {
  const Json call =
      LinesOfType(RunCases("probe", {"fiber"}, {"--format", "json"}).out, "sample").at(0);
  EXPECT_EQ(call.at("ended"), "return");
  EXPECT_EQ(call.at("why"), nullptr);
  EXPECT_EQ(call.at("why_missing"), "not-one-thread");
}

TEST_F(Why, IsUnknownForAGoroutine) {
  const Outcome outcome = RunCommand(JsonClient(
      {"stat", "--why", Program("calls_go") + ":main.*", "--", Program("calls_go"), "nap"}));
  size_t returned = 0;
  for (const Json& row : LinesOfType(outcome.out, "stat")) {
    EXPECT_EQ(row.at("why"), nullptr);
    if (row.at("why_missing") == "not-one-thread") ++returned;
  }
  EXPECT_GT(returned, 0) << outcome.err;
}

// The daemon is stopped, so the ring of events overflows in the first call and not in the second.
TEST_F(Why, LostEventsMakeOnlyTheirOwnCallUnknown) {
  Puppet program({Program("waits")});
  Tracer tracer(JsonClient(TraceArguments("probe", program, {"--buffer", "256K"})));
  program.Write("chatter-on-order 20000\n");
  program.AwaitOut("waiting\n");
  WhileDaemonIsStopped(daemon(), [&] { program.Do(""); });
  program.AwaitOut("\n");
  tracer.AwaitOut("\n");
  program.Do("sleep");
  const Trace trace = tracer.Stop();
  const std::vector<Json> calls = LinesOfType(trace.out, "sample");
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(calls[0].at("why"), nullptr);
  EXPECT_EQ(calls[0].at("why_missing"), "lost");
  EXPECT_GE(BlockedNs(calls[1].at("why"), "sleep"), kDelayNs * 3 / 4);
  EXPECT_THAT(trace.err, HasSubstr("--why has no answer for 1 call"));
}

TEST_F(Why, OnlyTheKeptCallsLeaveTheirWaitsInARecording) {
  RunCases("record", {"chatty-calls 300", "lock"},
           {"--slower-than", "39ms", "-o", Path("slow.pmud")});
  const Outcome replay =
      RunCommand({ClientPath(), "replay", Path("slow.pmud"), "--format", "json"});
  const std::vector<Json> calls = LinesOfType(replay.out, "sample");
  ExpectWoken(calls.back().at("why"), "lock", "flush_log", "checkpointer", "sync_all");
  for (const Json& call : calls) EXPECT_GT(call.at("duration_ns"), 39'000'000);
}

TEST_F(Why, WithoutStacksTheKindsAreStillKnown) {
  const Json why =
      LinesOfType(RunCases("probe", {"lock"}, {"--format", "json", "--max-stack", "0"}).out,
                  "sample")
          .at(0)
          .at("why");
  const Json wait = LongestWait(why, "lock");
  EXPECT_FALSE(wait.contains("stack"));
  EXPECT_EQ(wait.at("waker").at("comm"), "checkpointer");
}

}  // namespace
}  // namespace pmud::test
