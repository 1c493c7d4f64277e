// pmuclient locks reports each wait for a lock once, with its holder, and nothing else.
#include <filesystem>

#include "tests/kernel/analysis_fixture.h"

namespace pmud::test {
namespace {

// As in tests/programs/contended.c.
constexpr uint64_t kHoldNs = 20'000'000;
constexpr int kRounds = 3;

struct KnownWait {
  const char* way;
  Json name;
  const char* mode;
  const char* waiter;
  const char* holder;
};

const std::vector<KnownWait> kKnownWaits{
    {"mutex", "table_mutex", "mutex", "wait_for_mutex", "hold_mutex"},
    {"member", "queue+0x28", "mutex", "wait_for_mutex", "hold_mutex"},
    {"heap", nullptr, "mutex", "wait_for_mutex", "hold_mutex"},
    {"tried", "table_mutex", "mutex", "wait_for_mutex", "hold_by_trying"},
    {"recursive", "table_mutex", "mutex", "wait_for_mutex", "hold_twice"},
    {"timeout", "table_mutex", "mutex", "wait_until_timeout", "hold_past_timeout"},
    {"read", "index_lock", "read", "wait_to_read", "hold_for_writing"},
    {"write", "index_lock", "write", "wait_to_write", "hold_for_reading"},
    {"signal", "table_mutex", "mutex", "wait_for_work", "hold_after_signal"},
    {"condition", "table_mutex", "mutex", "wait_for_mutex", "hold_after_condition"},
};

class Locks : public AnalysisTest {
 protected:
  Report Of(const Words& command, const Words& options = {}) const {
    return RunWhole("locks", options + Words{"--"} + command);
  }

  // musl has no unwind information, so its stacks may end before they reach the program.
  void ExpectWait(const std::string& program, const KnownWait& known,
                  bool has_stacks = true) const {
    SCOPED_TRACE(program + ' ' + known.way);
    const Report report = Of({OwnProgram(program), known.way});
    ASSERT_EQ(report.Rows("lock").size(), 1) << report.out;
    const Json& row = report.lines.front();
    EXPECT_EQ(row["name"], known.name);
    EXPECT_EQ(row["mode"], known.mode);
    EXPECT_EQ(row["count"], kRounds);
    EXPECT_EQ(row["timed_out"], known.way == std::string("timeout") ? kRounds : 0);
    EXPECT_GE(row["wait_ns"]["max"], kHoldNs);
    EXPECT_EQ(row["holder"]["comm"], "holder");
    EXPECT_EQ(row["holder"]["count"], kRounds);
    if (!has_stacks) return;
    EXPECT_EQ(FunctionIn(row["stack"], "wait_"), known.waiter);
    EXPECT_EQ(FunctionIn(row["holder_stack"], "hold_"), known.holder);
    EXPECT_EQ(FunctionIn(row["holder_stack"], "lock_again"), "");
  }
};
INSTANTIATE_TEST_SUITE_P(, Locks, BothEngines(), EngineName);

TEST_P(Locks, OfEveryKindShowTheWaiterAndTheHolder) {
  for (const KnownWait& known : kKnownWaits) ExpectWait("contended", known);
  ExpectWait("contended_static", kKnownWaits.front());
}

TEST_P(Locks, OfMuslCountEachWaitOnce) {
  if (kIsArm64) GTEST_SKIP() << "the arm64 root has no musl";
  for (const size_t index : {0, 4, 7, 8})
    ExpectWait("contended_musl", kKnownWaits[index], /*has_stacks=*/false);
}

TEST_P(Locks, OfCxxHaveTheirNames) {
  Words names;
  for (const Json& row : Of({OwnProgram("contended_std")}).Rows("lock")) {
    names.push_back(row["name"]);
    EXPECT_EQ(row["count"], 1);
    EXPECT_GE(row["wait_ns"]["total"], kHoldNs);
    EXPECT_THAT(FunctionIn(row["holder_stack"], "Hold"), HasSubstr("mutex"));
  }
  EXPECT_THAT(
      names, UnorderedElementsAre("shop::plain", "shop::recursive", "shop::timed", "shop::shared"));
}

TEST_P(Locks, ThatNobodyWaitsForAreNotShown) {
  for (const char* way : {"turns", "readers"}) {
    const Report report = Of({OwnProgram("contended"), way});
    EXPECT_GE(report.summary()["hits"], 4 * kRounds);
    EXPECT_THAT(report.Rows("lock"), ElementsAre()) << way;
  }
}

// Each round sleeps on the condition for five times as long as the holder then keeps the mutex.
TEST_P(Locks, LeaveOutTheWaitForACondition) {
  RunWhole("locks", {"--record", Path("run"), "--", OwnProgram("contended"), "signal"});
  const auto replay = [&](const Words& options) {
    return Report(RunCommand(JsonClient(Words{"replay", Path("run")} + options)));
  };
  const uint64_t longest_ns = replay({}).lines.front().at("wait_ns")["max"];
  const std::string limit = fmt::format("{}ns", longest_ns + 5 * kHoldNs);
  EXPECT_EQ(replay({"--slower-than", limit}).Rows("lock").size(), 1);
}

TEST_P(Locks, ThatAreHeldFromBeforeTheTraceAndPastItsEndHaveNoMadeUpHolder) {
  for (const bool ends_in_wait : {true, false}) {
    Puppet target({OwnProgram("contended"), "orders"});
    Tracer tracer(JsonClient(With("locks", {"-p", target.pid_text()})));
    target.Do("g");
    if (ends_in_wait) tracer.Signal(SIGINT);
    if (!ends_in_wait) target.Write("g\n");
    const Report report = Whole(tracer.Finish());
    const std::vector<Json> rows = report.Rows(ends_in_wait ? "unexplained_lock_call" : "lock");
    ASSERT_EQ(rows.size(), 1) << report.out;
    EXPECT_EQ(rows[0]["name"], "table_mutex");
    EXPECT_EQ(rows[0]["still_waiting"], ends_in_wait ? 1 : 0);
    EXPECT_GE(rows[0]["wait_ns"]["total"], kHoldNs);
    EXPECT_EQ(rows[0]["holder"].is_null(), ends_in_wait);
    EXPECT_EQ(rows[0]["holder_stack"], nullptr);
  }
}

TEST_P(Locks, InADeadlockShowWhoHoldsWhat) {
  Puppet target({OwnProgram("contended"), "deadlock"});
  Tracer tracer(JsonClient(With("locks", {"-p", target.pid_text()})));
  target.Do("g");
  tracer.Signal(SIGINT);
  std::map<std::string, std::string> holders;
  for (const Json& row : Whole(tracer.Finish()).Rows("lock")) {
    EXPECT_EQ(row["still_waiting"], 1);
    holders[row["name"]] = FunctionIn(row["holder_stack"], "hold_");
  }
  EXPECT_THAT(holders, ElementsAre(Pair("index_lock", "hold_index_first"),
                                   Pair("table_mutex", "hold_table_first")));
}

TEST_P(Locks, ThatAnotherProcessHoldsAreUnexplained) {
  const Report report = Of({OwnProgram("contended"), "shared"}, {"--follow"});
  EXPECT_THAT(report.Rows("lock"), ElementsAre());
  const auto is_the_wait = [](const Json& row) {
    return FunctionIn(row["stack"], "wait_") == "wait_for_mutex" &&
           row["wait_ns"]["max"] >= kHoldNs;
  };
  EXPECT_EQ(std::ranges::count_if(report.Rows("unexplained_lock_call"), is_the_wait), 1);
}

TEST_P(Locks, HaveNoFalseHolderAfterLostHits) {
  Puppet target({OwnProgram("contended"), "flood", "20000"});
  Tracer tracer(JsonClient(
      With("locks", {"-p", target.pid_text(), "--buffer", "64K", "--record", Path("run")})));
  target.Do("warm up");
  WhileDaemonIsStopped(daemon(), [&] { target.Do("flood"); });
  // Once the daemon has sent on what the buffer held, there is room for the wait.
  const uintmax_t recorded = std::filesystem::file_size(Path("run"));
  ASSERT_TRUE(Eventually([&] { return std::filesystem::file_size(Path("run")) > recorded; }));
  target.Write("go\n");
  const Report report(tracer.Finish());
  ASSERT_GT(report.summary()["lost"], 0);
  EXPECT_EQ(report.summary()["exact"], false);
  for (const Json& row : report.Rows("lock")) EXPECT_EQ(row["holder_stack"], nullptr);
}

using LockReports = KernelTest;

TEST_F(LockReports, LeadWithTheLockAndItsHolderAndComeAsProfiles) {
  const Outcome text = RunClient({"locks", "--record", Path("run"), "--", OwnProgram("contended")});
  EXPECT_THAT(text.out.substr(0, text.out.find('\n')),
              testing::MatchesRegex(
                  R"([0-9.]+m?s of waiting for locks, all of it for table_mutex in wait_for_mutex )"
                  R"(\(contended.c:[0-9]+\), held by "holder" \([0-9]+\) since hold_mutex .*)"));
  EXPECT_THAT(text.out, HasSubstr("functions patched"));
  EXPECT_EQ(RunClient({"replay", Path("run")}).out, text.out);
  EXPECT_THAT(RunClient({"replay", Path("run"), "--format", "folded", "--weight", "waits"}).out,
              testing::MatchesRegex("table_mutex;.*;wait_for_mutex;[_a-z]*mutex_lock 3\n"));
  EXPECT_THAT(RunClient({"replay", Path("run"), "--older-than", "1s"}).err,
              HasSubstr("needs a recording of pmuclient leaks"));
}

}  // namespace
}  // namespace pmud::test
