// What only patches risk or can do with stacks, values and counters. The other tests of those run
// with --fast too: see tests/CMakeLists.txt.
#include <csignal>

#include "common/text.h"
#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

using ::testing::AnyOf;
using ::testing::Each;

class BadPointers : public PatchTest {
 protected:
  Trace Take(const Words& mode, const Words& options) {
    Trace trace =
        TraceUnchanged(Words{"probe", program_ + ":take"} + options, Words{program_} + mode);
    ExpectAllPatched(trace);
    return trace;
  }

  // Each text, or why it is null.
  static Words TextsOf(const Trace& trace) {
    Words texts;
    for (const JsonRecord& sample : trace.samples) {
      const bool is_null = sample.missing.contains("text");
      texts.push_back(is_null ? sample.missing.at("text") : sample.args.at("text"));
      if (!sample.cut.empty()) texts.back() += " cut";
    }
    return texts;
  }

  void SetUp() override {
    PatchTest::SetUp();
    program_ = OwnProgram("pointers");
  }

  std::string program_;
};

const auto kNull = HasSubstr("null");
const auto kUnreadable = HasSubstr("read");

TEST_F(BadPointers, AreNullWithTheirReasonAndLeaveSignalsAndDescriptorsAlone) {
  const Trace trace = Take({"blocked"}, {"-a", "text", "-a", "byte=text[5]"});
  EXPECT_THAT(TextsOf(trace), ElementsAre(R"("good")", kNull, kUnreadable, kUnreadable,
                                          R"("edge" cut)", kUnreadable, kUnreadable));
  for (size_t i = 1; i < trace.samples.size(); ++i)
    EXPECT_EQ(trace.samples[i].args.at("byte"), "null");
}

TEST_F(BadPointers, ThatAnotherThreadUnmapsAreReadOrNull) {
  const Trace trace =
      Take({"race", kIsArm64 ? "3000" : "50000"}, {"-a", "text", "--max-stack", "0"});
  EXPECT_EQ(trace.samples.size(), kIsArm64 ? 3000 : 50'000);
  EXPECT_THAT(TextsOf(trace), Each(AnyOf(R"("x")", R"("")", kUnreadable)));
}

TEST_F(BadPointers, AreReadWithoutASystemCallThatASandboxCouldKill) {
  const Trace trace = Take({"sandbox"}, {"-r", "-a", "text", "-e", "page-faults"});
  EXPECT_THAT(TextsOf(trace), ElementsAre(R"("good")", kNull, kUnreadable, kUnreadable,
                                          R"("edge" cut)", kUnreadable));
  EXPECT_EQ(trace.CompleteStacks(), 6);
}

TEST_F(BadPointers, InAFrameCutTheStackOnAThreadsOwnStackAndOnAFibers) {
  const Trace trace = Take({"frames"}, {});
  ASSERT_EQ(trace.samples.size(), 12);
  for (size_t i = 0; i < trace.samples.size(); ++i) {
    const bool is_spoilt = i % 6 != 0 && i % 6 != 5;
    const Words functions = trace.samples[i].Functions();
    EXPECT_EQ(functions.at(2), "use_frame_pointer");
    EXPECT_EQ(functions.size() == 3, is_spoilt) << i;
    EXPECT_FALSE(is_spoilt && trace.samples[i].stack_complete) << i;
  }
}

TEST_F(BadPointers, IntoTheMappingOfAThreadsStackAreNull) {
  EXPECT_THAT(TextsOf(Take({"between"}, {"-a", "text"})), ElementsAre(R"("good")", kUnreadable));
}

TEST_F(BadPointers, DoNoHarmWhenTheDaemonIsKilled) {
  Puppet target({program_, "endless"});
  const std::string code = StateOfCode(target.pid());
  for (int round = 0; round < 3; ++round) {
    Tracer tracer(JsonClient({"stat", "--fast", "-r", program_ + ":take", "-a", "text", "--by",
                              "text,stack", "-p", target.pid_text()}));
    EndDaemon(SIGKILL);
    StartDaemon();
  }
  EXPECT_EQ(RunClient({"clean", target.pid_text()}).status, 0);
  EXPECT_EQ(StateOfCode(target.pid()), code);
  EXPECT_THAT(ReadWhole(fmt::format("/proc/{}/maps", target.pid())), Not(HasSubstr("bpf-map")));
  const Outcome outcome = target.Finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "ready\ndone\n");
}

TEST_F(BadPointers, ATargetThatScribblesOverItsMemoryHarmsNoOtherTarget) {
  for (const Words& view : {Words{"probe"}, Words{"stat", "--by", "pid,text,stack"}}) {
    Puppet vandal({program_, "obey"});
    Puppet neighbour({program_, "obey"});
    Tracer tracer(JsonClient(view + Words{"--fast", "-r", program_ + ":take", "-a", "text", "-p",
                                          vandal.pid_text(), "-p", neighbour.pid_text()}));
    vandal.Do("call");
    for (int round = 0; round < 20; ++round) {
      vandal.Do("scribble");
      neighbour.Do("call");
    }
    const Trace trace = tracer.Stop();
    uint64_t calls = 0;
    for (const JsonRecord& record : view[0] == "probe" ? trace.samples : trace.rows) {
      if (record.pid != neighbour.pid()) continue;
      calls += std::max<uint64_t>(record.count, 1);
      EXPECT_EQ(record.args.at("text"), R"("good")");
      EXPECT_EQ(record.Functions().at(0), "take");
    }
    EXPECT_EQ(calls, 2000) << trace.err;
  }
}

class CopiedStacks : public PatchTest {};

// Each program's first stacks are copied, and wait under ids that the same thread has chosen.
TEST_F(CopiedStacks, StayWithTheirProgramAcrossExecs) {
  const Trace trace = TraceUnchanged({"probe", "libc:__libc_start_main", "libc:malloc"},
                                     {"env", "nice", "-n0", "nohup", "true"});
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.CompleteStacks(), trace.samples.size());
  Words programs;
  for (const JsonRecord& sample : trace.samples) {
    if (sample.function == "__libc_start_main")
      programs.emplace_back(BaseName(sample.stack.back().module));
  }
  EXPECT_THAT(programs, ElementsAre("env", "nice", "nohup", "true"));
}

class Floats : public PatchTest, public ::testing::WithParamInterface<const char*> {
 protected:
  Trace Probe(const std::string& name, const std::string& function, const Words& options) const {
    const std::string program = OwnProgram(name);
    Trace trace =
        TraceUnchanged(Words{"probe", "-r", program + ':' + function} + options, {program});
    ExpectAllPatched(trace);
    return trace;
  }
};

TEST_P(Floats, AreReadByTheirNames) {
  EXPECT_THAT(Probe(GetParam(), "scale", {"--args"}).Calls(),
              ElementsAre("scale(0.25, 1, 1.5) = 1.75", "scale(0.25, 2, 3) = 6.25",
                          "scale(0.25, 3, 4.5) = 13.75"));
  EXPECT_THAT(Probe(GetParam(), "halve", {"--args"}).Calls(), ElementsAre("halve(-5) = -2.5"));
  EXPECT_THAT(Probe(GetParam(), "area", {"-a", "corner.x", "-a", "corner.y"}).Calls(),
              ElementsAre("area(2.5, 4) = 10"));
  EXPECT_THAT(Probe(GetParam(), "ninth", {"-a", "h", "-a", "i"}).Calls(),
              ElementsAre("ninth(8, 9.5) = 45.5"));
  EXPECT_THAT(
      Probe(GetParam(), "scale", {"-a", "times", "--if", "value > 2 && retval < 7"}).Calls(),
      ElementsAre("scale(2) = 6.25"));
}

INSTANTIATE_TEST_SUITE_P(Builds, Floats, ::testing::Values("floats", "floats_O0"),
                         [](const auto& test) { return std::string(test.param); });

class PlainFloats : public Floats {};

TEST_F(PlainFloats, AreCountedApartFromIntegers) {
  const Words captures{"-a", "a=arg0:int", "-a", "b=arg0:f64",
                       "-a", "c=arg1:f32", "-a", "retval=retval:f64"};
  EXPECT_EQ(Probe("floats_plain", "scale", captures).Calls().at(0), "scale(1, 1.5, 0.25) = 1.75");
}

TEST_F(PlainFloats, PointToFastUnderAUprobe) {
  const std::string program = OwnProgram("floats");
  const Words probe{"probe", program + ":halve", "--args"};
  const Outcome plain = RunClient(probe + Words{"--", program});
  EXPECT_THAT(plain.out,
              HasSubstr("value=? (it is in a vector register, which only --fast can read)"));
  const Outcome declined = RunClient(probe + Words{"--fast", "--uretprobe", "--", program});
  EXPECT_THAT(declined.err, HasSubstr("floats are null in " + program + ":halve"));
}

using PatchedTotals = PatchTest;

TEST_F(PatchedTotals, KnowTheCpu) {
  Puppet puppet({OwnProgram("puppet")});
  Tracer tracer(
      JsonClient({"stat", "--fast", "puppet:f", "-p", puppet.pid_text(), "--if", "cpu < 8192"}));
  puppet.Do("f 5");
  const Trace trace = tracer.Stop();
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.summary.at("hits"), 5);
}

}  // namespace
}  // namespace pmud::test
