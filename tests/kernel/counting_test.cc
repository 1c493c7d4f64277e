// Every hit is delivered or accounted for, and every count is the thread's own.
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::Key;

using Counting = KernelTest;

bool MachineHasPmu() {
  perf_event_attr cycles{.type = PERF_TYPE_HARDWARE, .size = sizeof cycles};
  return Fd(static_cast<int>(syscall(SYS_perf_event_open, &cycles, 0, -1, -1, 0))).valid();
}

TEST_F(Counting, AccountsForEveryHitWhenTheClientStalls) {
  Puppet puppet;
  Puppet other;
  Tracer stalled(JsonClient(ProbeF(puppet, {"--buffer", "64K", "--max-stack", "0"})));
  Tracer healthy(JsonClient(ProbeF(other)));
  stalled.Signal(SIGSTOP);
  for (int i = 0; i < 10; ++i) puppet.Do("f 100000");
  other.Do("f 100");
  EXPECT_EQ(healthy.Stop().samples.size(), 100);
  stalled.Signal(SIGCONT);
  const Trace trace = stalled.Stop();
  EXPECT_EQ(trace.summary.at("samples") + trace.summary.at("lost"), 1'000'000);
  EXPECT_GT(trace.summary.at("samples"), 0);
  EXPECT_GT(trace.summary.at("lost"), 0);
}

TEST_F(Counting, ASmallRingCutsOrLosesStacksButCountsEveryHit) {
  const Trace trace = ProbeProgram("shapes", "leaf", {"big", "50", "1"}, {"--buffer", "16K"});
  EXPECT_EQ(trace.summary.at("hits"), 1);
  EXPECT_EQ(trace.samples.at(0).stack_cut, "not-copied");
}

TEST_F(Counting, StoppingInMidFlowStillAddsUp) {
  Puppet puppet;
  puppet.Write("f 100000000000\n");
  const Trace counted = RunJson(ProbeF(puppet, {"-n", "1000"}));
  EXPECT_EQ(counted.samples.size(), 1000);
  const Trace timed =
      RunJson({"stat", "puppet:f", "-p", puppet.pid_text(), "--by", "stack", "-d", "200ms"});
  EXPECT_GT(timed.summary.at("hits"), 0);
  EXPECT_EQ(timed.summary.at("lost"), 0);
}

TEST_F(Counting, AThreadsCountsAreItsOwnAcrossSwitchesAndMigration) {
  const Trace trace =
      ProbeProgram("faults", "mark", {}, {"-e", "page-faults,context-switches,task-clock"});
  ASSERT_EQ(CountOf(trace.err, "thread "), 4);
  std::istringstream lines(trace.err.substr(trace.err.find("thread ")));
  std::string word;
  for (uint64_t tid = 0, k = 0, switches = 0, on_cpu_ns = 0, faults = 0;
       lines >> word >> tid >> k >> switches >> on_cpu_ns >> faults;) {
    std::map<std::string, uint64_t> totals;
    size_t hits = 0;
    size_t exact = 0;
    for (const JsonRecord& sample : trace.samples) {
      if (sample.tid != tid || hits++ == 0) continue;
      for (const auto& [name, value] : sample.counters) totals[name] += value.value();
      if (sample.counters.at("page-faults") == 100 * k) ++exact;
    }
    ASSERT_EQ(hits, 21);
    // There are a few more faults, as for a function's first call, and each may spoil a round.
    EXPECT_GE(exact + faults - k * 20 * 100, 20);
    EXPECT_NEAR(totals["page-faults"], faults, 2);
    // The thread's own figures cover a little more: from before its first hit to after its last.
    EXPECT_LE(totals["context-switches"], switches);
    EXPECT_GE(totals["context-switches"] + 4, switches);
    // Its CPU time leaves out interrupts and time that the host took away.
    EXPECT_GT(totals["task-clock"], on_cpu_ns / 2);
  }
}

TEST_F(Counting, TaskClockLeavesOutTimeAsleep) {
  const Trace trace = RunJson(
      {"probe", "libc:clock_nanosleep", "libc:exit", "-e", "task-clock", "--", "sleep", "1"});
  ASSERT_EQ(trace.samples.size(), 2);
  const uint64_t elapsed_ns = trace.samples[1].time_ns - trace.samples[0].time_ns;
  EXPECT_GT(trace.samples[1].counters.at("task-clock").value(), 0);
  EXPECT_LT(trace.samples[1].counters.at("task-clock").value(), elapsed_ns - 900'000'000);
}

TEST_F(Counting, TheDefaultCountersSuitTheMachine) {
  const Trace trace = ProbeProgram("chain", "c");
  const bool has_pmu = MachineHasPmu();
  EXPECT_THAT(trace.samples.at(0).counters,
              UnorderedElementsAre(Key(has_pmu ? "cycles" : "task-clock"),
                                   Key(has_pmu ? "instructions" : "page-faults")));
  EXPECT_EQ(CountOf(trace.err, "no PMU"), has_pmu ? 0 : 1);
  EXPECT_TRUE(ProbeProgram("chain", "c", {}, {"-e", "none"}).samples.at(0).counters.empty());
}

TEST_F(Counting, HardwareEventsCountOrAreRefused) {
  const Outcome outcome = RunCommand(JsonClient(
      {"probe", Program("chain") + ":c", "-e", "instructions:u", "--", Program("chain"), "50"}));
  if (!MachineHasPmu()) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("it has no PMU"));
    return;
  }
  // One turn of the program's loop is about twenty instructions.
  const uint64_t instructions =
      ParseTrace(outcome).samples.at(25).counters.at("instructions:u").value();
  EXPECT_GT(instructions, 10);
  // A patch's own work is in user mode too, and most of it is to walk the stack.
  EXPECT_LT(instructions, RunsWithFast() ? 5000 : 100);
}

// A real PMU may count a few more around an interrupt. The emulated one counts exactly.
TEST_F(Counting, ACallsInstructionsAreExactOnceItsOverheadIsTakenOff) {
  if (!MachineHasPmu()) GTEST_SKIP() << "this machine has no PMU";
  const bool is_exact = std::getenv("PMUD_TEST_EXACT_COUNTS") != nullptr;
  for (const char* way : {"-r", "--uretprobe"}) {
    const Trace trace = ProbeProgram(
        "counted", "work", {},
        {way, "-e", "instructions:u,context-switches", "-a", "n=arg0:u64", "--max-stack", "0"});
    ASSERT_EQ(trace.samples.size(), 16);
    for (const JsonRecord& sample : trace.samples) {
      const double n = std::stod(sample.args.at("n"));
      EXPECT_NEAR(sample.numbers.at("counters.instructions:u") -
                      sample.numbers.at("overhead.counters.instructions:u"),
                  2 * n + 2, is_exact ? 0 : 4 + n / 1000)
          << way;
    }
    EXPECT_GT(trace.samples.back().counters.at("context-switches"), 0) << "the rival must compete";
  }
}

TEST_F(Counting, StatCountsByFunctionPidAndComm) {
  Puppet first;
  Puppet second;
  const Words arguments{"stat", "puppet:[fg]", "-p", first.pid_text(), "-p", second.pid_text()};
  Tracer plain(JsonClient(arguments));
  Tracer keyed(JsonClient(arguments + Words{"--by", "pid,comm"}));
  first.Do("f 3000");
  first.Do("name renamed");
  first.Do("f 200");
  second.Do("g 10");
  EXPECT_THAT(plain.Stop().HitsByFunction(), ElementsAre(Pair("f", 3200), Pair("g", 10)));
  Words rows;
  for (const JsonRecord& row : keyed.Stop().rows) {
    rows.push_back(fmt::format("{} {} {} {}", row.count, row.function, row.comm, row.pid));
  }
  EXPECT_THAT(rows,
              ElementsAre("3000 f puppet " + first.pid_text(), "200 f renamed " + first.pid_text(),
                          "10 g puppet " + second.pid_text()));
}

TEST_F(Counting, StatCountsByCallerAndStackAsAReplayDoes) {
  const char* query =
      "with recursive n(i) as (select 1 union select i + 1 from n where i < 3000) "
      "select count(distinct hex(i)) from n";
  const Words command{"--", "sqlite3", "-init", "/dev/null", ":memory:", query};
  RunClient(Words{"record", "libc:malloc", "-e", "none", "-o", Path("all")} + command);
  for (const char* key : {"caller", "stack"}) {
    const Trace live = RunJson(Words{"stat", "libc:malloc", "--by", key} + command);
    const Trace replayed = RunJson({"replay", Path("all"), "--by", key});
    ASSERT_GT(live.rows.size(), 3);
    const auto rows = [](const Trace& trace) {
      return trace.out.substr(0, trace.out.rfind("{\"type\":\"summary\""));
    };
    EXPECT_EQ(live.rows.size(), replayed.rows.size());
    EXPECT_TRUE(rows(live) == rows(replayed)) << key;
  }
}

TEST_F(Counting, StatTotalsCounters) {
  const Trace trace =
      RunJson({"stat", Program("faults") + ":mark", "-e", "page-faults", "--", Program("faults")});
  ASSERT_EQ(trace.rows.size(), 1);
  EXPECT_EQ(trace.rows[0].count, 4 * 21);
  EXPECT_NEAR(trace.rows[0].counters.at("page-faults").value(), 21 * 1000, 100);
}

TEST_F(Counting, SampleKeepsOneInNOfEachFunction) {
  const Trace trace = ProbeProgram("chain", "[abc]", {"1000"}, {"--sample", "1/10"});
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("a", 100), Pair("b", 100), Pair("c", 100)));
  EXPECT_EQ(trace.summary.at("skipped"), 2700);
}

TEST_F(Counting, MaxRateDetachesOnlyTheProbeThatRunsAway) {
  Puppet puppet;
  Tracer tracer(JsonClient({"probe", "puppet:[fg]", "-p", puppet.pid_text(), "--max-rate", "500"}));
  puppet.Do("g 5");
  puppet.Do("f 50000");
  EXPECT_THAT(tracer.AwaitErr("--max-rate"), HasSubstr("detached puppet:f"));
  EXPECT_TRUE(Eventually([&] { return puppet.Do("probed") == "f0 g1 done\n"; }));
  puppet.Do("g 5");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("f", 500), Pair("g", 10)));
  EXPECT_EQ(trace.summary.at("lost"), 0);
}

}  // namespace
}  // namespace pmud::test
