// --under keeps the hits that are made while a function is in progress, and no others.
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Under : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    program_ = OwnProgram("nesting");
  }

  // The program gives t_leaf a 1 where the hit is to be kept.
  static Words Marks(const Trace& trace) {
    Words marks;
    for (const JsonRecord& sample : trace.samples) marks.push_back(sample.args.at("mark"));
    return marks;
  }

  Words Leaves(const char* command, const Words& options, const Words& job) const {
    return Words{command, program_ + ":t_leaf"} + options + Words{"--", program_} + job;
  }

  // Tries hits, whole calls and totals.
  void ExpectKeptLive(const std::string& function, const Words& job, size_t count) const {
    SCOPED_TRACE(function + " in " + job[0]);
    const Words under{"--under", program_ + ':' + function};
    const Words marked = under + Words{"-a", "mark", "--max-stack", "0"};
    EXPECT_EQ(Marks(RunJson(Leaves("probe", marked, job))), Words(count, "1"));
    EXPECT_EQ(Marks(RunJson(Leaves("probe", marked + Words{"-r"}, job))), Words(count, "1"));
    const Trace totals = RunJson(Leaves("stat", under, job));
    EXPECT_EQ(totals.summary.at("hits"), count);
    if (RunsWithFast()) {
      EXPECT_EQ(totals.summary.at("engines/patch/hits"), count);
    }
  }

  Trace Replayed(const std::string& function, const Words& job, const Words& recorded = {}) const {
    RunClient(Leaves("record", Words{"-a", "mark=arg0:s64", "-o", Path("hits")} + recorded, job));
    return RunJson({"replay", Path("hits"), "--under", "nesting:" + function, "--if",
                    "function == \"t_leaf\""});
  }

  void ExpectKept(const std::string& function, const Words& job, size_t count) const {
    ExpectKeptLive(function, job, count);
    EXPECT_EQ(Marks(Replayed(function, job)), Words(count, "1"));
  }

  std::string program_;
};

TEST_F(Under, KeepsHitsAtAnyDepthAndInItsOwnThreadOnly) {
  ExpectKept("t_large", {"plain"}, 8);
  ExpectKept("t_holds", {"threads"}, 2);
}

TEST_F(Under, LastsUntilTheOutermostCallOfARecursionReturns) {
  ExpectKept("t_recurse", {"recurse", "50"}, 50);
  // The calls take more stack than can be noted.
  EXPECT_EQ(
      RunJson(Leaves("stat", {"--under", "t_recurse"}, {"recurse", "30000"})).summary.at("hits"),
      30000);
}

TEST_F(Under, LastsThroughTailJumps) {
  ExpectKeptLive("t_first", {"jumps"}, 2);
  // The probed function is the very one that it jumps to.
  ExpectKeptLive("t_only_jumps", {"only-jumps"}, 1);
  const Words with_calls{program_ + ":t_first", program_ + ":t_middle", "-r", "--max-stack", "0"};
  EXPECT_EQ(Marks(Replayed("t_first", {"jumps"}, with_calls)), Words(2, "1"));
}

TEST_F(Under, EndsWithAnExceptionOrALongjmp) {
  for (const char* job : {"throw", "longjmp"}) {
    ExpectKept("t_fails", {job}, 3);
    const Trace trace = RunJson(Leaves("stat", {"--under", "t_passes_on"}, {job}));
    EXPECT_EQ(trace.summary.at("hits"), 3);
    EXPECT_THAT(trace.err, HasSubstr("--under saw no return of 3 calls"));
  }
}

TEST_F(Under, OutlastsTheTurnsOfOtherFibers) { ExpectKept("t_reader", {"fibers"}, 3); }

TEST_F(Under, TakesSeveralFunctionsAndCountsTheirOwnEntries) {
  for (const Words& how : {Words{}, Words{"-r"}}) {
    const Trace trace =
        RunJson(Words{"stat", program_ + ":t_*", "--under", "t_small", "--under", "t_n*"} + how +
                Words{"--", program_, "plain"});
    std::map<std::string, uint64_t> counts;
    for (const JsonRecord& row : trace.rows) counts[row.function] = row.count;
    std::erase_if(counts, [](const auto& row) { return row.second == 0; });
    EXPECT_THAT(counts, ElementsAre(Pair("t_leaf", 5), Pair("t_nap", 2), Pair("t_small", 5)));
  }
}

TEST_F(Under, GoesWithAGoroutineFromThreadToThread) {
  const std::string go = Program("nesting_go");
  for (const Words& how : {Words{}, Words{"-r"}}) {
    const Trace trace = RunJson(
        Words{"probe", go + ":main.tLeaf", "--under", "main.tInside", "-a", "mark=arg0:s64"} + how +
        Words{"--", go});
    EXPECT_EQ(Marks(trace), Words(40, "1"));
  }
}

TEST_F(Under, IsRefusedWhereNothingCanTell) {
  RunClient(Leaves("record", {"--max-stack", "0", "-o", Path("bare")}, {"plain"}));
  const Outcome bare = RunClient({"replay", Path("bare"), "--under", "t_large"});
  EXPECT_EQ(bare.status, 2);
  EXPECT_THAT(bare.err, HasSubstr("needs a recording that has stacks"));
  EXPECT_THAT(Replayed("t_plain", {"plain"}, {"--max-stack", "2"}).err,
              HasSubstr("that may have been under it"));

  EXPECT_THAT(RunClient(Leaves("stat", {"--under", "t_larg"}, {"plain"})).err,
              testing::AllOf(HasSubstr("--under: "), HasSubstr("t_large")));
  const std::string viewed = Program("viewed");
  for (const char* where : {"through_inlined", "usdt:viewed:halfway"}) {
    EXPECT_THAT(RunClient({"stat", viewed + ":work", "--under", where, "--", viewed}).err,
                HasSubstr("so it has no calls"));
  }
}

}  // namespace
}  // namespace pmud::test
