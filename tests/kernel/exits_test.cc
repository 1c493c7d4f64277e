// A call that returns is reported as a return, however its function leaves.
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::Each;
using ::testing::Field;

using Exits = KernelTest;

Words Results(const Trace& trace, const std::string& function) {
  Words results;
  for (const JsonRecord& sample : trace.samples) {
    if (sample.function == function)
      results.push_back(sample.ended == "return" ? sample.retval : sample.ended);
  }
  return results;
}

TEST_F(Exits, TailJumpsIntoLibrariesAreFollowedBehindAWrapper) {
  WriteWhole(Path("wrapper"), "#!/bin/sh\nexec " + Program("relay") + "\n");
  Shell("chmod +x wrapper");
  for (const Words& command : {Words{Path("wrapper")}, Words{"env", Program("relay")}}) {
    const Trace trace = RunJson(
        Words{"probe", Program("relay") + ":relay", Program("relay") + ":parse", "-r", "--"} +
        command);
    EXPECT_THAT(Results(trace, "relay"), ElementsAre("101", "102", "103"));
    EXPECT_THAT(Results(trace, "parse"), ElementsAre("31", "31", "31"));
  }
}

TEST_F(Exits, ATailJumpIntoALibraryThatIsNotFoundGetsANotice) {
  const std::string program = CopyIn(Program("relay"), "relay");
  const Trace trace = RunJson(
      {"probe", program + ":relay", "-r", "--", "env", "LD_LIBRARY_PATH=" + Program(""), program});
  EXPECT_THAT(trace.err, HasSubstr("calls may jump to far_end, which no library"));
  EXPECT_THAT(trace.err, HasSubstr("sum 399"));
}

TEST_F(Exits, AUretprobeIsRefusedWhereTheReturnAddressIsUsed) {
  for (const char* spec : {"libc:_setjmp", "libc:dlsym", "libc:swapcontext"}) {
    const Outcome outcome = RunClient({"stat", spec, "--uretprobe", "--", Program("chain")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("it uses its return address"));
  }
}

#ifdef __x86_64__

class HiddenExits : public KernelTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(HiddenExits, EveryCallReturns) {
  const std::string program = Program(GetParam());
  const Trace trace =
      RunJson({"probe", program + ":doubled", program + ":by_case", program + ":through_pointer",
               program + ":plus_ten", "-r", "-a", "retval:s32", "--", program});
  EXPECT_THAT(trace.err, HasSubstr("sum 190"));
  EXPECT_THAT(Results(trace, "doubled"), ElementsAre("0", "2", "4", "6", "8"));
  EXPECT_THAT(Results(trace, "by_case"), ElementsAre("20", "21", "22", "23", "24"));
  // Its target is probed, and so is followed from the start.
  EXPECT_THAT(Results(trace, "through_pointer"), ElementsAre("10", "11", "12", "13", "14"));
}

INSTANTIATE_TEST_SUITE_P(Builds, HiddenExits,
                         ::testing::Values("ways_out_thunks", "ways_out_inline_thunks",
                                           "ways_out_retpolines", "ways_out_lvi", "ways_out_blocks",
                                           "ways_out_blocks_stripped", "ways_out_blocks_no_pie"),
                         [](const auto& test) { return test.param; });

TEST_F(Exits, ReturnsAndJumpsInDisguiseAreCaught) {
  const std::string program = Program("odd_code");
  const Trace trace = RunJson({"probe", program + ":returns_*", program + ":jumps_by_push", "-r",
                               "--max-stack", "0", "--", program});
  EXPECT_THAT(trace.err, HasSubstr(RunCommand({program}).out));
  EXPECT_THAT(Results(trace, "jumps_by_push"), ElementsAre("100", "101", "102", "103", "104"));
  EXPECT_THAT(Results(trace, "returns_on_condition"), ElementsAre("50", "1", "52", "3", "54"));
  EXPECT_EQ(Results(trace, "returns_by_pop").size(), 10);
  EXPECT_THAT(trace.samples, Each(Field(&JsonRecord::ended, "return")));
}

TEST_F(Exits, AConstantAmongInstructionsGetsNoProbe) {
  const Trace trace = ProbeProgram("odd_code", "[sk]*_constant", {}, {"-r"});
  EXPECT_THAT(trace.err, HasSubstr(RunCommand({Program("odd_code")}).out));
  EXPECT_EQ(Results(trace, "skips_constant"), Words(5, "195"));
  EXPECT_EQ(Results(trace, "keeps_constant"), Words(5, "195"));
}

TEST_F(Exits, ACallThatRunsOnIntoASecondEntryReturns) {
  const Trace trace = ProbeProgram("odd_code", "*_entry", {}, {"-r"});
  for (const char* function : {"first_entry", "second_entry"})
    EXPECT_THAT(Results(trace, function), ElementsAre("2", "4", "6", "8", "10"));
}

TEST_F(Exits, CodeThatIsNotEnteredByACallIsRefused) {
  const std::string spec = std::string(kLoader) + ":_dl_runtime_resolve_fxsave";
  EXPECT_THAT(RunClient({"stat", spec, "-r", "--", Program("chain")}).err,
              HasSubstr("it is not entered as a function is"));
}

TEST_F(Exits, AThunkThatIsNotUnderstoodIsRefused) {
  const Outcome outcome =
      RunClient({"probe", Program("odd_code") + ":odd_retpoline", "-r", "--", Program("odd_code")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("is of a form that pmud does not know"));
}

TEST_F(Exits, ACallOnASplitStackReturns) {
  const Trace trace = ProbeProgram("segments", "dig", {}, {"-r", "--max-stack", "0"});
  ASSERT_EQ(trace.samples.size(), 100);
  EXPECT_THAT(trace.samples, Each(Field(&JsonRecord::ended, "return")));
  EXPECT_EQ(trace.samples.back().retval, "100");
}

#endif

}  // namespace
}  // namespace pmud::test
