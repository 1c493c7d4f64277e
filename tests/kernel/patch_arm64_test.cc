// On arm64 a patch displaces one instruction. Whichever that is, the program computes the same.
#include <sys/auxv.h>

#include <csignal>

#include "tests/kernel/patch_fixture.h"

#ifdef __aarch64__

namespace pmud::test {
namespace {

using ::testing::_;
using ::testing::Each;
using ::testing::IsSupersetOf;

// tests/programs/displaced_arm64.S, in a program and in a library that has its landing pads
// checked.
class Displaced : public PatchTest, public ::testing::WithParamInterface<bool> {
 protected:
  static bool is_guarded() { return GetParam(); }

  void SetUp() override {
    PatchTest::SetUp();
    program_ = OwnProgram(is_guarded() ? "displaced_guarded" : "displaced");
    file_ = is_guarded() ? OwnProgram("libguarded.so") : program_;
  }

  Trace Stat(Words arguments, const Words& functions) const {
    for (const std::string& function : functions) arguments.push_back(file_ + ":" + function);
    return TraceUnchanged(Words{"stat"} + arguments, {program_});
  }

  std::string program_;
  std::string file_;
};

TEST_P(Displaced, InstructionsThatDependOnTheirAddressChangeNoResult) {
  const Trace trace = Stat({"-r"}, {"uses_*", "loops_by_*"});
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.rows.size(), 19);
  for (const JsonRecord& row : trace.rows) {
    EXPECT_EQ(row.count, 300) << row.function;
    EXPECT_THAT(row.numbers, Contains(Pair("ended.return", 300))) << row.function;
  }
}

TEST_P(Displaced, ACallReturnsToItsOwnPlaceAndASignatureStaysValid) {
  const Trace trace = Stat({}, {"makes_calls+12", "makes_calls+16", "returns_by_retaa"});
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.summary.at("hits"), 900);
}

TEST_P(Displaced, ALandingPadStaysWhereItIsChecked) {
  if ((getauxval(AT_HWCAP2) & HWCAP2_BTI) == 0) GTEST_SKIP() << "this processor has no BTI";
  ASSERT_EQ(RunCommand({program_, "past-pad"}).status, is_guarded() ? 128 + SIGILL : 0);
  const Trace trace = Stat({}, {"loops_past_pad", "uses_signature"});
  EXPECT_THAT(trace.HitsByFunction(), Each(Pair(_, 300)));
  EXPECT_EQ(trace.summary.at("engines/patch/hits"), is_guarded() ? 300 : 600) << trace.err;
  EXPECT_EQ(CountOf(trace.err, "has to stay, and a branch leads past it"), is_guarded());
}

INSTANTIATE_TEST_SUITE_P(, Displaced, ::testing::Bool(),
                         [](const auto& run) { return run.param ? "guarded" : "plain"; });

using OnArm64 = PatchTest;

TEST_F(OnArm64, NeitherEngineProbesBetweenAnExclusiveLoadAndItsStore) {
  const std::string program = OwnProgram("displaced");
  for (const char* engine : {"patch", "uprobe"}) {
    const Outcome outcome =
        RunClient({"stat", "--engine", engine, program + ":uses_exclusives+8", "--", program});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("between an exclusive load and its store"));
  }
}

TEST_F(OnArm64, CodeBeyondTheReachOfABranchGetsAUprobe) {
  const std::string program = OwnProgram("spacious");
  const Trace trace = TraceUnchanged({"stat", "-r", program + ":is_*"}, {program});
  EXPECT_THAT(trace.summary,
              IsSupersetOf({Pair("engines/patch/hits", 1), Pair("engines/uprobe/hits", 1)}));
  EXPECT_THAT(trace.err, HasSubstr("too far into the file for a branch to reach"));
}

TEST_F(OnArm64, AThreadThatMakesPmudsSystemCallsKeepsItsSveRegisters) {
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) == 0) GTEST_SKIP() << "this processor has no SVE";
  Puppet program({OwnProgram("scalable")});
  Tracer tracer(JsonClient({"stat", "--fast", "scalable:f", "-p", program.pid_text()}));
  program.Signal(SIGUSR1);
  EXPECT_EQ(program.AwaitOut("\n"), "0 bytes changed\n");
  ExpectAllPatched(tracer.Wait());
}

TEST_F(OnArm64, TheCpuOfAThreadWithoutRseqIsShownAsUnknown) {
  Puppet program({"env", "GLIBC_TUNABLES=glibc.pthread.rseq=0", OwnProgram("hazards")});
  for (const auto& [format, shown] : {std::pair("json", R"("cpu":null)"), {"text", " cpu ? "}}) {
    Tracer tracer(
        Client({"probe", "--fast", "--format", format, "hazards:f", "-p", program.pid_text()}));
    program.Do("call 1");
    EXPECT_THAT(tracer.Interrupt().out, HasSubstr(shown));
  }
}

TEST_F(OnArm64, AProcessWhoseThreadsShareTheirPointerGetsUprobes) {
  Puppet program({OwnProgram("hazards")});
  program.Do("idle-bare-thread");
  Tracer tracer(JsonClient({"stat", "--fast", "hazards:f", "-p", program.pid_text()}));
  program.Do("call 4");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("engines/uprobe/hits"), 4);
  EXPECT_THAT(trace.err, HasSubstr("cannot be patched: its threads share a thread pointer"));
}

TEST_F(OnArm64, ACallThatEndsWhileItsThreadIsUnknownIsLostAndNotUnwound) {
  Puppet program({OwnProgram("hazards")});
  Tracer tracer(JsonClient(
      {"probe", "--fast", "-r", "hazards:start_idle_bare_thread", "-p", program.pid_text()}));
  program.Do("idle-bare-thread");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.summary, IsSupersetOf({Pair("samples", 0), Pair("lost", 1)}));
}

}  // namespace
}  // namespace pmud::test

#endif
