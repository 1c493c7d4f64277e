// A probe counts each call once and changes no result, or it is refused.
#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::IsSupersetOf;

class Sites : public KernelTest {
 protected:
  // Ten calls, and the same results as without the probe.
  void ExpectExact(const std::string& function) const {
    const Trace trace = ProbeProgram("sites", function);
    EXPECT_THAT(trace.err, HasSubstr(RunCommand({Program("sites")}).out));
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair(function, 10)));
    for (const JsonRecord& sample : trace.samples) {
      EXPECT_THAT(sample.FunctionsUpTo("main"), ElementsAre(function, "main"));
      EXPECT_EQ(sample.stack[0].offset, 0);
    }
  }

  // Where in the function the kernel put its breakpoint, seen in the memory of a live target.
  size_t BreakpointOffset(const std::string& function, const Words& options = {}) const {
    const std::string listing = RunCommand({"nm", Program("sites")}).out;
    const uint64_t address =
        std::stoull(listing.substr(listing.find(" T " + function + "\n") - 16, 16), nullptr, 16);
    Tracer tracer(JsonClient(Words{"probe", Program("sites") + ":" + function} + options));
    const Outcome code = RunCommand({Program("sites"), std::to_string(address)});
    return std::stoul(code.out);
  }
};

#ifdef __aarch64__

constexpr const char* kLockRefusal = "does not probe exclusive loads and stores";

TEST_F(Sites, ALoadOfALiteralIsSteppedPast) {
  ExpectExact("begins_with_literal");
  EXPECT_EQ(BreakpointOffset("begins_with_literal"), 4);
}

TEST_F(Sites, AReturnThatAuthenticatesNeedsAUretprobe) {
  const Words probe{"probe", Program("sites") + ":returns_by_retaa", "-r", "--", Program("sites")};
  EXPECT_THAT(RunClient(probe).err, HasSubstr("it leaves by the retaa"));
  EXPECT_EQ(ProbeProgram("sites", "returns_by_retaa", {}, {"--uretprobe"}).samples.at(9).retval,
            "10");
}

#else

constexpr const char* kLockRefusal = "does not probe locked instructions";

TEST_F(Sites, AVexInstructionIsSteppedPast) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  EXPECT_THAT(RunCommand({Program("sites")}).out, HasSubstr("or 3,"));
  ExpectExact("begins_with_vpor");
  EXPECT_EQ(BreakpointOffset("begins_with_vpor"), 9);
}

TEST_F(Sites, ALongNopIsSteppedPast) {
  ExpectExact("begins_with_long_nop");
  EXPECT_EQ(BreakpointOffset("begins_with_long_nop"), 5);
}

TEST_F(Sites, ALongNopIsNotSteppedPastOntoWhereAColdFragmentComesBack) {
  const Outcome outcome = RunClient({"explain", Program("sites") + ":rejoins_after_nop+9"});
  EXPECT_THAT(outcome.err, HasSubstr("No later instruction sees exactly the same hits"));
}

// It begins with the locked instruction in glibc 2.36, and with another in 2.41.
TEST_F(Sites, ASpinLockIsRefusedIfItBeginsWithTheLock) {
  const std::string code =
      RunCommand({"objdump", "--disassemble=pthread_spin_lock", "--no-show-raw-insn", kLibc}).out;
  const bool begins_with_lock = testing::Value(code, testing::ContainsRegex(">:\n[^\n]*\tlock "));
  EXPECT_THAT(RunClient({"probe", "libc:pthread_spin_lock", "--", Program("sites")}).err,
              HasSubstr(begins_with_lock ? kLockRefusal : "attached to pthread_spin_lock"));
}

#endif

TEST_F(Sites, AProbeMovesPastALandingPadToAnEmulatedInstruction) {
  ExpectExact("begins_with_pad");
  EXPECT_EQ(BreakpointOffset("begins_with_pad"), 4);
}

TEST_F(Sites, AProbeStaysWhereMovingWouldChangeWhatItSees) {
  for (const char* function :
       {"loops_past_entry", "entered_from_nearby", "entered_from_afar", "changes_an_argument"}) {
    SCOPED_TRACE(function);
    ExpectExact(function);
    EXPECT_EQ(BreakpointOffset(function, {"-a", "arg0"}), 0);
  }
}

TEST_F(Sites, ALoopToTheEntryGetsANotice) {
  EXPECT_THAT(ProbeProgram("sites", "loops_to_entry").err,
              HasSubstr("one call may give several hits"));
  EXPECT_THAT(ProbeProgram("sites", "loops_past_entry").err, Not(HasSubstr("several hits")));
}

TEST_F(Sites, ALockedInstructionIsRefusedWithTheReason) {
  const Outcome outcome =
      RunClient({"probe", Program("sites") + ":begins_with_lock", "--", Program("sites")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(kLockRefusal));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(Sites, AGlobSaysWhatItLeftOut) {
  const Trace trace = ProbeProgram("sites", "begins_with_[pl][ao][dc]*");
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("begins_with_pad", 10)));
  EXPECT_THAT(trace.err, HasSubstr("left out 1 function that cannot be probed: begins_with_lock"));
}

TEST_F(Sites, TwoNamesOfOneFunctionCountACallOnce) {
  const auto hits = [&](const Words& specs) {
    return RunJson(Words{"stat"} + specs + Words{"--", Program("chain")}).summary.at("hits");
  };
  ASSERT_GT(hits({"libc:malloc"}), 0);
  EXPECT_EQ(hits({"libc:malloc", "libc.so.6:__libc_malloc", "libc:mallo[c]"}),
            hits({"libc:malloc"}));
}

TEST_F(Sites, AnotherTracersBreakpointIsNotTakenForCode) {
  Tracer other(JsonClient({"probe", Program("chain") + ":c"}));
  Child second({DaemonPath(), "--socket", Path("second")});
  second.AwaitErr("listening");
  EXPECT_EQ(ProbeProgram("chain", "c", {}, {"--socket", Path("second")}).CompleteStacks(), 1);
}

TEST_F(Sites, AFileLosesItsProbesBeforeItIsOverwrittenInPlace) {
  const std::string program = CopyIn(Program("chain"), "program");
  Tracer tracer(JsonClient({"probe", program + ":[abc]", Program("chain") + ":c"}));
  RunCommand({program});
  const Outcome after = RunCommand({"sh", "-c", "cp $0 $1 && exec $1", Program("sites"), program});
  EXPECT_EQ(after.out, RunCommand({Program("sites")}).out);
  RunCommand({Program("chain")});
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.err, HasSubstr("which is being overwritten"));
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("a", 1), Pair("b", 1), Pair("c", 2)));
}

TEST_F(Sites, AGoFunctionCountsOnceThoughItsStackGrows) {
  const Trace trace = ProbeProgram("growing", "main.descend", {}, {"--max-stack", "0"});
  EXPECT_THAT(trace.err, HasSubstr("sum 500500"));
  EXPECT_EQ(trace.summary.at("hits"), 1000);
  const Trace stacks = ProbeProgram("growing", "main.descend", {}, {"-n", "1"});
  EXPECT_THAT(stacks.samples.at(0).Functions(),
              ElementsAre("main.descend", "main.main", "runtime.main", "runtime.goexit.abi0"));
  EXPECT_TRUE(stacks.samples[0].stack_complete);
}

TEST_F(Sites, CppNamesMeanEveryOverloadOrOne) {
  const Trace all = ProbeProgram("names", "app::Store::Put");
  EXPECT_THAT(all.err, HasSubstr("caught"));
  EXPECT_THAT(all.HitsByFunction(), ElementsAre(Pair("app::Store::Put(char const*) const", 1),
                                                Pair("app::Store::Put(double) const", 1),
                                                Pair("app::Store::Put(int) const", 1)));
  EXPECT_EQ(ProbeProgram("names", "app::Store::Put(char const*) const").samples.size(), 1);
  EXPECT_THAT(ProbeProgram("names", "app::Twice").HitsByFunction(),
              ElementsAre(Pair("app::Twice<double>", 1), Pair("app::Twice<int>", 1)));
}

TEST_F(Sites, EachLineOfListIsASpec) {
  const Outcome listed = RunClient({"list", Program("names")});
  const std::vector<std::string_view> lines = Split(listed.out, '\n');
  EXPECT_THAT(lines,
              IsSupersetOf({Program("names") + ":main", Program("names") + ":app::Twice<int>"}));
  for (const std::string_view line : lines) {
    EXPECT_EQ(RunClient({"list", std::string(line)}).out, std::string(line) + "\n");
  }
  EXPECT_EQ(RunClient({"list", "libc:inet_pto?"}).out, "libc:inet_pton\n");
  EXPECT_THAT(RunClient({"list", "libc:glo?"}).out, HasSubstr("libc:glob\nlibc:glob@GLIBC_2."));
}

TEST_F(Sites, ManyProbesEachCountTheirOwnCall) {
  // Without uprobe_multi, each probe takes a tenth of a second to remove.
  const bool all = UsesUprobeMulti();
  const Trace trace =
      RunJson({"stat", Program("many") + (all ? ":many_*" : ":many_1?"), "--", Program("many")});
  EXPECT_EQ(trace.rows.size(), all ? 5000 : 10);
  EXPECT_EQ(trace.summary.at("hits"), trace.rows.size());
}

}  // namespace
}  // namespace pmud::test
