// Totals, profiles, timelines and replays all show what --why has found, and agree with each other.
#include <sstream>

#include "tests/kernel/why_fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::Key;

class WhyViews : public WhyTest {
 protected:
  static std::string Replay(const Words& arguments) {
    const Outcome outcome = RunCommand(Words{ClientPath(), "replay"} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  static std::map<std::string, uint64_t> Folded(const Words& arguments) {
    std::map<std::string, uint64_t> weights;
    std::istringstream stream(Replay(arguments + Words{"--format", "folded"}));
    for (std::string line; std::getline(stream, line);)
      weights[line.substr(0, line.rfind(' '))] = std::stoull(line.substr(line.rfind(' ')));
    return weights;
  }

  static uint64_t WeightOf(const std::map<std::string, uint64_t>& folded, const std::string& part) {
    uint64_t sum = 0;
    for (const auto& [stack, weight] : folded) {
      if (stack.find(part) != std::string::npos) sum += weight;
    }
    return sum;
  }
};

TEST_F(WhyViews, TextLeadsWithOneLineAndThenShowsBothThreads) {
  const std::string text = RunCases("probe", {"lock"}).out;
  EXPECT_THAT(text, ContainsRegex("^[^\n]*:handle [^\n]*\n  [0-9.]+ of [0-9.]+ m?s "));
  EXPECT_THAT(text,
              ContainsRegex("waiting for a lock, in futex\n +kernel: [^\n]*futex.* flush_log.*"
                            "woken by checkpointer .* sync_all.*the call came from\n +handle"));
}

// Calls that never left their CPU are added up in the kernel or the target, and the rest are sent.
TEST_F(WhyViews, LiveTotalsAddUpToTheTotalDuration) {
  const std::string out =
      RunCases("stat", {"quick", "lock", "sleep", "sleep"}, {"--format", "json", "--slowest", "3"})
          .out;
  const Json row = LinesOfType(out, "stat").at(0);
  EXPECT_EQ(row.at("count"), 1003);
  EXPECT_EQ(SumOfParts(row.at("why")), row.at("duration_ns").at("total"));
  // They need not be one entry, since that takes the same waker and the same kernel stack.
  int sleeps = 0;
  for (const Json& wait : row.at("why").at("waits")) {
    if (wait.at("kind") == "sleep") sleeps += wait.at("count").get<int>();
  }
  EXPECT_EQ(sleeps, 2);
  EXPECT_THAT(FunctionsOf(LongestWait(row.at("why"), "lock").at("waker").at("stack")),
              Contains("sync_all"));
  for (const Json& call : LinesOfType(out, "slowest"))
    EXPECT_EQ(SumOfParts(call.at("why")), call.at("duration_ns"));
}

TEST_F(WhyViews, TheTableSaysWhatTheCallsInProgressWaitFor) {
  const std::string text = RunCases("stat", {"sleep", "deadlock"}).out;
  EXPECT_THAT(text, ContainsRegex("^[^\n]*:handle: [0-9.]+ of .*running +runnable +blocked"));
  EXPECT_THAT(text,
              ContainsRegex("still in progress:\n.*waiting for a lock.*nothing had woken it"));
}

TEST_F(WhyViews, ReplayedTotalsAreTheSumOfTheCalls) {
  const std::string file = Record({"lock", "sleeps", "pipe", "sleeps"});
  std::map<std::string, uint64_t> blocked_ns;
  for (const Json& call : LinesOfType(Replay({file, "--format", "json"}), "sample")) {
    for (const auto& kind : call.at("why").at("blocked_ns").items())
      blocked_ns[kind.key()] += kind.value().get<uint64_t>();
  }
  EXPECT_THAT(blocked_ns, testing::IsSupersetOf({Key("lock"), Key("sleep"), Key("pipe")}));
  const Json row = LinesOfType(Replay({file, "--format", "json", "--by", "pid"}), "stat").at(0);
  EXPECT_EQ(row.at("why").at("blocked_ns"), Json(blocked_ns));

  const Json merged =
      LinesOfType(Replay({file, file, "--format", "json", "--by", "pid"}), "stat").at(0);
  EXPECT_EQ(BlockedNs(merged.at("why"), "lock"), 2 * blocked_ns["lock"]);
  EXPECT_EQ(LongestWait(merged.at("why"), "lock").at("count"), 2);
  EXPECT_EQ(LongestWait(merged.at("why"), "lock").at("waker"),
            LongestWait(row.at("why"), "lock").at("waker"));
}

TEST_F(WhyViews, WallTimeCountsEachNanosecondOfNestedCallsOnce) {
  const std::string file = Record({"nested"});
  const Json outer = LinesOfType(Replay({file, "--format", "json"}), "sample").at(2);
  const auto wall = Folded({file, "--weight", "wall"});
  // The patch engine's clock may cut a wait at the edge of an inner call by a little.
  EXPECT_NEAR(WeightOf(wall, ""), outer.at("duration_ns"), 10'000);
  EXPECT_NEAR(WeightOf(wall, ";[sleep]"), BlockedNs(outer.at("why"), "sleep"), 10'000);
  EXPECT_GE(WeightOf(wall, "handle;nest;handle;tidy_up"), kDelayNs / 2);
  EXPECT_GE(WeightOf(wall, "handle;nest;nap;"), kDelayNs * 3 / 4);
  EXPECT_EQ(Folded({file}), wall);
  EXPECT_EQ(WeightOf(Folded({file, "--weight", "time"}), ""), outer.at("duration_ns"));
  EXPECT_EQ(WeightOf(Folded({file, "--weight", "calls"}), ""), 3);
}

TEST_F(WhyViews, TheTimelineHasEachWaitOnceAndAnArrowFromItsWaker) {
  const std::string file = Record({"lock", "nested"});
  const Json call = LinesOfType(Replay({file, "--format", "json"}), "sample").at(0);
  std::map<std::string, std::vector<Json>> events;
  const Json timeline = Json::parse(Replay({file, "--format", "perfetto"}));
  for (const Json& event : timeline.at("traceEvents"))
    events[event.at("ph").get<std::string>() + ' ' + event.at("name").get<std::string>()].push_back(
        event);
  EXPECT_GE(events["X wait: sleep"].size(), 9);
  EXPECT_LE(events["X wait: sleep"].size(), 11);

  const Json wait = LongestWait(call.at("why"), "lock");
  const Json& slice = events["X wait: lock"].at(0);
  EXPECT_NEAR(slice.at("dur").get<double>() * 1000, wait.at("duration_ns"), 1);
  const auto is_from_waker = [&](const Json& start) {
    return start.at("tid") == wait.at("waker").at("tid");
  };
  const auto start = std::ranges::find_if(events["s wake"], is_from_waker);
  ASSERT_NE(start, events["s wake"].end());
  const Json& end = events["f wake"].at(start - events["s wake"].begin());
  EXPECT_EQ(end.at("id"), start->at("id"));
  EXPECT_EQ(end.at("tid"), call.at("tid"));
  EXPECT_NEAR(end.at("ts"), slice.at("ts").get<double>() + slice.at("dur").get<double>(), 0.01);
}

TEST_F(WhyViews, ASpreadsheetHasTheTimesAndTheHeadline) {
  const std::string file = Record({"lock"});
  const Json why = LinesOfType(Replay({file, "--format", "json"}), "sample").at(0).at("why");
  const std::string times = fmt::format(",{},{},{},{},", why.at("running_ns").get<uint64_t>(),
                                        why.at("runnable_ns").get<uint64_t>(),
                                        BlockedNs(why, "other"), BlockedNs(why, "lock"));
  for (const Words& options : {Words{}, Words{"--by", "pid"}}) {
    const std::string table = Replay(Words{file, "--format", "csv"} + options);
    EXPECT_THAT(table, HasSubstr(",running_ns,runnable_ns,blocked_ns.other,blocked_ns.lock,"));
    EXPECT_THAT(table, HasSubstr(times));
    EXPECT_THAT(table, HasSubstr("waiting for a lock in flush_log"));
  }
}

TEST_F(WhyViews, AreRefusedWhereTheyHaveNoPlace) {
  const std::string spec = Program("waits") + ":handle";
  const auto refusal = [&](const Words& arguments) {
    const Outcome outcome = RunClient(arguments);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(refusal({"probe", spec, "--why", "--format", "perf"}),
              HasSubstr("no place for --why"));
  EXPECT_THAT(refusal({"probe", spec, "--why", "--format", "folded", "--weight", "calls"}),
              HasSubstr("needs --weight wall"));
  EXPECT_THAT(refusal({"stat", spec, "--why", "--format", "tree"}),
              HasSubstr("no place for --why"));
  EXPECT_THAT(refusal({"stat", spec, "--why", "--until", "nap", "--key", "arg0"}),
              HasSubstr("--why follows one thread"));
  const std::string old = SourceFile("tests/recordings/v1.2.pmud");
  EXPECT_THAT(refusal({"replay", old, "--why"}), HasSubstr("Record it with --why"));
  EXPECT_THAT(refusal({"replay", old, "--format", "folded", "--weight", "wall"}),
              HasSubstr("wall --why"));
}

}  // namespace
}  // namespace pmud::test
