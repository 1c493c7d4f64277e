// The BPF programs for older kernels say what they cannot do. On a kernel that does not need them,
// these tests force them. All other tests run with them in the guest with Linux 5.10.
#include <unistd.h>

#include "tests/harness/fallback.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Fallback : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    if (!UsesFallbackBpf()) StartDaemon({"--fallback-bpf"});
  }

  // What a message says is needed.
  static std::string Remedy(const std::string& feature) {
    return KernelNeedsFallbackBpf() ? feature : "started without --fallback-bpf";
  }

  Trace Take(const Words& arguments, const Words& options) const {
    return RunJson(Words{"probe", program_ + ":take"} + options + Words{"--", program_} +
                   arguments);
  }

  Trace Count(const Words& arguments) const {
    return RunJson(Words{"stat", program_ + ":take", "--", program_} + arguments);
  }

 private:
  const std::string program_ = OwnProgram("extremes");
};

TEST_F(Fallback, DoctorSaysWhatIsMissingAndWhatThatCosts) {
  const Outcome outcome = RunClient({"doctor"});
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_THAT(outcome.out, HasSubstr("limited  BPF features "));
  EXPECT_THAT(outcome.out, HasSubstr(KernelNeedsFallbackBpf() ? "maps that grow (6.1)"
                                                              : "started with --fallback-bpf"));
  EXPECT_THAT(outcome.out, HasSubstr("--why is refused"));
}

TEST_F(Fallback, RefusesWhyBeforeTheCommandRuns) {
  for (const char* engine : {"uprobe", "patch"}) {
    const Outcome outcome = RunClient(
        {"probe", "--why", "--engine", engine, "libc:mkdir", "--", "mkdir", Path("made")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("--why needs "));
    EXPECT_THAT(outcome.err, HasSubstr(Remedy("sched_switch (Linux 5.18)")));
    EXPECT_NE(access(Path("made").c_str(), F_OK), 0);
  }
}

TEST_F(Fallback, AStringThatIsNotResidentIsNullWithANotice) {
  for (const char* engine : {"uprobe", "patch"}) {
    const Trace trace =
        Take({"pages"}, {"-a", "s=arg0:str", "--max-stack", "0", "--engine", engine});
    EXPECT_THAT(trace.Calls(), ElementsAre("take(\"text\")", "take(null)", "take(null)"));
    // The pointer to nothing is not counted.
    EXPECT_THAT(trace.err, HasSubstr(" 1 read met a page that was not resident"));
    EXPECT_THAT(trace.err, HasSubstr(Remedy("a sleepable uprobe (Linux 6.0)")));
  }
}

TEST_F(Fallback, ALongTraceTellsOfAnAbsentPageBeforeItEnds) {
  const std::string program = OwnProgram("extremes");
  Tracer tracer(JsonClient({"stat", program + ":take", "--by", "s", "-a", "s=arg0:str"}));
  RunCommand({program, "pages"});
  tracer.AwaitErr("1 read met a page that was not resident");
  EXPECT_EQ(tracer.Stop().summary.at("hits"), 3);
}

TEST_F(Fallback, AFilterThatCannotBeDecidedGetsANotice) {
  const auto filter = [&](const Words& arguments, const char* pattern) {
    return Take(arguments, {"-a", "s=arg0:str", "--max-stack", "0", "--if", pattern});
  };
  const Trace absent = filter({"pages"}, "s == \"text\"");
  EXPECT_EQ(absent.samples.size(), 1);
  EXPECT_THAT(absent.err, HasSubstr("not resident"));

  const Trace within_limit = filter({"text", "130000"}, "s ~ \"*!\"");
  EXPECT_EQ(within_limit.samples.size(), 1);
  EXPECT_THAT(within_limit.err, Not(HasSubstr("needs")));
  const Trace too_long = filter({"text", "140000"}, "s ~ \"*!\"");
  EXPECT_EQ(too_long.samples.size(), 0);
  EXPECT_THAT(too_long.err, HasSubstr("1 comparison of a string took over 131,072 steps"));
}

TEST_F(Fallback, ALongStringIsWholeUpToMaxBytes) {
  constexpr size_t kLength = 3 << 20;
  const Trace trace = Take({"text", std::to_string(kLength)},
                           {"-a", "s=arg0:str", "--max-stack", "0", "--max-bytes", "3M"});
  ASSERT_EQ(trace.samples.size(), 1);
  EXPECT_TRUE(trace.samples[0].args.at("s") == '"' + std::string(kLength - 1, 'x') + "!\"");
  EXPECT_THAT(trace.samples[0].cut, ElementsAre());
}

TEST_F(Fallback, CopiedStacksStayWholeAsAThreadChangesCpus) {
  StartDaemon({"--fallback-bpf", "--no-kernel-unwind"});
  const Trace trace = Take({"alternate", "20"}, {});
  ASSERT_EQ(trace.samples.size(), 40);
  for (size_t i = 0; i < trace.samples.size(); ++i) {
    EXPECT_TRUE(trace.samples[i].stack_complete) << i;
    EXPECT_THAT(trace.samples[i].FunctionsUpTo("main"),
                ElementsAre("take", "far_below", i % 2 == 0 ? "left" : "right", "main"));
  }
}

TEST_F(Fallback, TailCallsPastTheLimitSaySo) {
  const std::string program = Program("calls");
  const Trace trace = RunJson(
      {"probe", program + ":is_*", "-r", "--max-stack", "0", "--", program, "parity", "599"});
  std::map<std::string, int> endings;
  for (const JsonRecord& sample : trace.samples) ++endings[sample.ended];
  EXPECT_THAT(endings, ElementsAre(Pair("return", 512), Pair("tail-call", 88)));
}

TEST_F(Fallback, OnlyLivingThreadsTakeRoomAndTheHitsOfTooManyAreLost) {
  const Trace one_by_one = Count({"one-by-one", "16400"});
  EXPECT_EQ(one_by_one.summary.at("hits"), 16'400);
  EXPECT_EQ(one_by_one.summary.at("lost"), 0);

  const Trace at_once = Count({"all-at-once", "16400"});
  EXPECT_EQ(at_once.summary.at("hits"), 16'400);
  EXPECT_EQ(at_once.summary.at("lost"), 16);
  EXPECT_THAT(at_once.err, HasSubstr("over 16,384 living threads"));
  EXPECT_THAT(at_once.err, HasSubstr(Remedy("task storage (Linux 5.13)")));
}

}  // namespace
}  // namespace pmud::test
