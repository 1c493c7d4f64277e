// A probe that moves on to an emulated instruction reports what one at the entry would.
#ifdef __x86_64__

#include <fmt/format.h>

#include <algorithm>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::Each;

const Words kBothNumbers{"-a", "a=arg0:u64", "-a", "b=arg1:s64"};

class CheaperSites : public KernelTest {
 protected:
  bool IsStepped(const std::string& function, const Words& options = {}) const {
    const Outcome explained =
        RunCommand(JsonClient(Words{"explain", Program("moves") + ":" + function} + options));
    EXPECT_EQ(explained.status, 0) << explained.err;
    return explained.out.find("\"stepped\":true") != std::string::npos;
  }

  // Expects three calls, each with its whole stack, and the same results as without the probe.
  Trace ProbeCalls(const std::string& function, const Words& options = {}) const {
    Trace trace = ProbeProgram("moves", function, {}, options);
    EXPECT_THAT(trace.err, HasSubstr(RunCommand({Program("moves")}).out));
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair(function, 3)));
    for (const JsonRecord& sample : trace.samples) {
      EXPECT_THAT(sample.FunctionsUpTo("main"), ElementsAre(function, "call", "main"));
      EXPECT_EQ(sample.stack[0].offset, 0);
    }
    return trace;
  }

  Words ValuesOf(const std::string& function, const std::string& capture) const {
    Words values;
    for (const JsonRecord& sample : ProbeCalls(function, {"-a", "v=" + capture}).samples)
      values.push_back(sample.args.at("v"));
    return values;
  }
};

TEST_F(CheaperSites, ArgumentsAreFoundWhereTheyHaveGone) {
  for (const char* function : {"passes_swap", "passes_additions", "passes_own_frame",
                               "passes_globals", "passes_with_indirect_jump"}) {
    SCOPED_TRACE(function);
    EXPECT_FALSE(IsStepped(function, kBothNumbers));
    EXPECT_THAT(ValuesOf(function, "arg0:u64"),
                ElementsAre("4294967296", "4294967297", "4294967298"));
    EXPECT_THAT(ValuesOf(function, "arg1*2:s64"), ElementsAre("0", "20", "40"));
    EXPECT_THAT(ValuesOf(function, "*arg2:s64"), ElementsAre("null", "501", "502"));
    EXPECT_THAT(ValuesOf(function, "arg6:s64"), ElementsAre("70", "71", "72"));
    EXPECT_EQ(ProbeProgram("moves", function, {}, {"--if", "arg1 > 5"}).samples.size(), 2);
  }
}

TEST_F(CheaperSites, VariablesOfTheDebugInfoAreFound) {
  EXPECT_FALSE(IsStepped("compiled", {"-a", "a", "-a", "global_number"}));
  EXPECT_THAT(ValuesOf("compiled", "a"), ElementsAre("4294967296", "4294967297", "4294967298"));
  EXPECT_THAT(ValuesOf("compiled", "b"), ElementsAre("0", "10", "20"));
  EXPECT_THAT(ValuesOf("compiled", "global_number"), Each("77"));
}

TEST_F(CheaperSites, AProbeStaysIfAValueThatItNeedsWouldBeGone) {
  EXPECT_FALSE(IsStepped("drops_second", {"-a", "arg0"}));
  EXPECT_TRUE(IsStepped("drops_second", {"-a", "arg1"}));
  EXPECT_TRUE(IsStepped("drops_second", {"--if", "arg1 > 5"}));
  EXPECT_THAT(ValuesOf("drops_second", "arg1:s64"), ElementsAre("0", "10", "20"));

  EXPECT_FALSE(IsStepped("keeps_low_half", {"-a", "arg0:s32"}));
  EXPECT_THAT(ValuesOf("keeps_low_half", "arg0:s32"), ElementsAre("0", "1", "2"));
  EXPECT_THAT(ValuesOf("keeps_low_half", "arg0:u64"),
              ElementsAre("4294967296", "4294967297", "4294967298"));

  EXPECT_THAT(ValuesOf("stores_to_callers_frame", "arg6:s64"), ElementsAre("70", "71", "72"));
}

TEST_F(CheaperSites, ACallThatFaultsIsSeen) {
  for (const char* function :
       {"loads_through_pointer", "stores_through_pointer", "divides", "misaligns"}) {
    SCOPED_TRACE(function);
    ProbeCalls(function);
  }
}

TEST_F(CheaperSites, AnInstructionThatALoopRepeatsIsNotProbed) {
  for (const char* function :
       {"loops_directly", "loops_by_pointer", "loops_by_offset", "loops_by_arithmetic"}) {
    SCOPED_TRACE(function);
    ProbeCalls(function);
  }
}

TEST_F(CheaperSites, AProbeStaysWhereTheUnwindRulesAreRight) { ProbeCalls("hides_its_frame"); }

TEST_F(CheaperSites, ACallIsPairedWithItsReturnThoughItsProbeIsOnATailJump) {
  for (const Words& how : {Words{"-r"}, Words{"--uretprobe"}}) {
    EXPECT_FALSE(IsStepped("passes_additions", how + kBothNumbers));
    EXPECT_THAT(ProbeCalls("passes_additions", how + kBothNumbers).Calls(),
                ElementsAre("passes_additions(4294967296, 0) = 4294967319",
                            "passes_additions(4294967297, 10) = 4294967320",
                            "passes_additions(4294967298, 20) = 4294967321"));
  }
}

TEST_F(CheaperSites, ATimedCallIncludesAllOfItsAccessesToMemory) {
  EXPECT_TRUE(IsStepped("passes_globals", {"-r"}));
  EXPECT_TRUE(IsStepped("passes_own_frame", {"-r"}));
}

TEST_F(CheaperSites, AProbeOnTheSameInstructionKeepsItsOwnFrame) {
  const std::string function = Program("moves") + ":drops_second";
  const Trace trace = RunJson({"probe", function, function + "+2", "--", Program("moves")});
  ASSERT_EQ(trace.samples.size(), 6);
  for (const JsonRecord& sample : trace.samples)
    EXPECT_EQ(sample.stack.at(0).offset, sample.probe.ends_with("drops_second") ? 0 : 2);
}

Words DescribeHits(const Trace& trace) {
  Words hits;
  for (const JsonRecord& sample : trace.samples) {
    std::string& hit = hits.emplace_back(sample.Call());
    for (const JsonFrame& frame : sample.stack)
      hit += fmt::format(" {}@{:x}", frame.function, frame.address);
  }
  std::ranges::sort(hits);
  return hits;
}

// With --fast no probe moves this far, so such a trace of the same process is the reference.
TEST_F(CheaperSites, EveryFunctionOfALibraryGivesTheSameHitsAsAtItsEntry) {
  if (!UsesUprobeMulti()) GTEST_SKIP() << "so many probes are slow to remove without uprobe_multi";
  Child sqlite({Program("sql_shell")});
  sqlite.Write("select 'ready'\n");
  sqlite.AwaitOut("ready\n");
  const Words probe = Words{"probe", "libsqlite3:*", "-p", sqlite.pid_text(), "-e", "none"} +
                      Words{"--buffer", "64M", "--max-stack", "4", "-a", "c=arg2:s32"} +
                      kBothNumbers;
  Tracer moved(JsonClient(probe));
  Tracer reference(JsonClient(probe + Words{"--fast"}));
  sqlite.Write("create table t(a); insert into t values (1), ('x'); select max(a) from t;\n");
  EXPECT_THAT(sqlite.Finish().out, HasSubstr("x\n"));

  const Words hits = DescribeHits(moved.Wait());
  EXPECT_GT(hits.size(), 1000);
  EXPECT_EQ(hits, DescribeHits(reference.Wait()));
}

}  // namespace
}  // namespace pmud::test

#endif
