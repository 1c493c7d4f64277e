// Stacks are whole and rightly named, however the program was built and whatever it is doing.
#include <csignal>
#include <filesystem>
#include <set>

#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using Stacks = KernelTest;

class Builds : public KernelTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(Builds, GiveEachCallerOnce) {
  const Trace trace = ProbeProgram(GetParam(), "c", {"3"});
  EXPECT_THAT(trace.err, HasSubstr("sum 42"));
  ASSERT_EQ(trace.samples.size(), 3);
  for (const JsonRecord& sample : trace.samples) {
    EXPECT_THAT(sample.FunctionsUpTo("main"), ElementsAre("c", "b", "a", "main"));
    EXPECT_EQ(sample.stack.front().offset, 0);
    EXPECT_EQ(sample.stack.back().function, "_start");
    EXPECT_TRUE(sample.stack_complete);
  }
}

TEST_P(Builds, GiveAddressesAsNmDoes) {
  const std::string symbols = RunCommand({"nm", Program(GetParam())}).out;
  const Trace trace = ProbeProgram(GetParam(), "c");
  for (size_t i = 0; i < 4; ++i) {
    const JsonFrame& frame = trace.samples.at(0).stack.at(i);
    EXPECT_THAT(symbols, HasSubstr(fmt::format("{:016x} T {}\n", frame.address - frame.offset,
                                               frame.function)));
    EXPECT_EQ(frame.module, Program(GetParam()));
  }
}

INSTANTIATE_TEST_SUITE_P(, Builds,
                         ::testing::Values("chain", "chain_O0", "chain_protected", "chain_no_pie",
                                           "chain_static", "chain_lld", "chain_debug_frame",
                                           "chain_frame_pointers", "chain_no_unwind_info"),
                         [](const auto& build) { return build.param; });

TEST_F(Stacks, AreCompleteInAStrippedProgram) {
  const JsonRecord named = ProbeProgram("chain", "c").samples.at(0);
  for (const char* program : {"chain_stripped", "chain_bare"}) {
    const JsonRecord sample = ProbeProgram(program, "c").samples.at(0);
    EXPECT_TRUE(sample.stack_complete) << program;
    ASSERT_EQ(sample.stack.size(), named.stack.size()) << program;
    EXPECT_EQ(sample.stack[0].function, "c");
    for (const size_t i : {1, 2, 3}) {
      EXPECT_EQ(sample.stack[i].function, "");
      EXPECT_EQ(sample.stack[i].module, Program(program));
    }
  }
}

TEST_F(Stacks, SayThatTheyWereCutWhereTheCodeHidesItsFrame) {
  const Trace trace = ProbeProgram("hidden_frame", "leaf");
  EXPECT_THAT(trace.samples.at(0).Functions(), ElementsAre("leaf", "hides_frame"));
  EXPECT_FALSE(trace.samples[0].stack_complete);
  EXPECT_EQ(trace.samples[0].stack_cut, "no-unwind-info");
  EXPECT_EQ(trace.summary.at("cut_stacks"), 1);
}

TEST_F(Stacks, AreNamedForTheOnlyHitOfAProcessThatIsGone) {
  // Stopped, the daemon cannot look at any of them while they live. So all hits are also cold.
  Tracer tracer(JsonClient({"probe", Program("chain") + ":c"}));
  daemon().Signal(SIGSTOP);
  RunCommand({"sh", "-c", "for i in $(seq 100); do $0; done", Program("chain")});
  daemon().Signal(SIGCONT);
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.HitsByPid().size(), 100);
  EXPECT_EQ(trace.CompleteStacks(), 100);
  for (const JsonRecord& sample : trace.samples) {
    EXPECT_THAT(sample.FunctionsUpTo("main"), ElementsAre("c", "b", "a", "main"));
  }
}

struct Shape {
  const char* name;
  const char* size;
  const char* frame;  // which must appear `times`
  ptrdiff_t times;
  bool kernel_can_walk = true;
};

class Shapes : public KernelTest, public ::testing::WithParamInterface<Shape> {};

// The first hit is copied to the daemon, and the kernel walks those after it.
TEST_P(Shapes, AreCompleteFromTheDaemonAndFromTheKernel) {
  const Shape& shape = GetParam();
  Tracer tracer(JsonClient({"probe", Program("shapes") + ":leaf", "--max-stack", "4000", "--",
                            Program("shapes"), shape.name, shape.size, "4"}));
  for (int i = 0; i < 3; ++i) {
    tracer.AwaitOut("\n");
    tracer.Write("x");
  }
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.status, 0);
  ASSERT_EQ(trace.samples.size(), 4);
  for (const JsonRecord& sample : trace.samples) {
    const Words functions = sample.Functions();
    EXPECT_EQ(std::count(functions.begin(), functions.end(), shape.frame), shape.times);
    EXPECT_TRUE(sample.stack_complete) << sample.stack_cut << ::testing::PrintToString(functions);
    if (shape.kernel_can_walk) {
      EXPECT_EQ(sample.stack, trace.samples[0].stack);
    }
  }
  if (shape.kernel_can_walk) {
    EXPECT_GE(trace.summary.at("copied_stacks"), 1);
    // An agent gets its rules from another thread, a moment after the first sample is sent.
    EXPECT_LE(trace.summary.at("copied_stacks"), RunsWithFast() ? 2 : 1);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Shapes,
    ::testing::Values(
        Shape{"big", "100", "big_frames", 100}, Shape{"big", "200", "big_frames", 200},
        Shape{"small", "1000", "small_frames", 1000},
        Shape{"small", "3000", "small_frames", 3000, false},
        Shape{"alloca", "300000", "with_alloca", 1}, Shape{"realigned", "1000", "realigned", 1},
        Shape{"signal", "1", "interrupted", 1, !kIsArm64},
        Shape{"altstack", "1", "interrupted", 1, !kIsArm64},
        Shape{"vdso", "1", "spinning", 1, false}, Shape{"thread", "10", "small_frames", 10},
        Shape{"generated", "1", "through_generated_code", 1, false}),
    [](const auto& shape) { return fmt::format("{}_{}", shape.param.name, shape.param.size); });

TEST_F(Stacks, SayThatTheyWereCutAtTheCopyLimit) {
  const JsonRecord sample = ProbeProgram("shapes", "leaf", {"alloca", "2000000"}).samples.at(0);
  EXPECT_THAT(sample.Functions(), ElementsAre("leaf", "with_alloca"));
  EXPECT_EQ(sample.stack_cut, "not-copied");
}

TEST_F(Stacks, StopAtMaxStackAndSaySo) {
  const auto probe = [&](size_t frames) {
    return ProbeProgram("inlined", "leaf", {}, {"--max-stack", std::to_string(frames)})
        .samples.at(0);
  };
  const size_t depth = probe(127).stack.size();
  EXPECT_TRUE(probe(depth).stack_complete);
  EXPECT_EQ(probe(depth - 1).stack_cut, "max-stack");
  EXPECT_THAT(probe(2).Functions(), ElementsAre("leaf", "inner"));
  EXPECT_TRUE(probe(0).stack.empty());
}

// "FUNCTION at TEXT" for a frame whose source line ends in the comment "// TEXT".
std::string FunctionAndComment(const JsonFrame& frame) {
  const std::string source =
      ReadWhole(SourceFile("tests/programs/" + std::string(BaseName(frame.file))));
  size_t start = 0;
  for (size_t line = 1; line < frame.line; ++line) start = source.find('\n', start) + 1;
  const std::string text = source.substr(start, source.find('\n', start) - start);
  return fmt::format("{}{} at {}", frame.function, frame.inlined ? " (inlined)" : "",
                     text.substr(text.find("//") + 3));
}

TEST_F(Stacks, HaveInlinedCallsWithTheirLines) {
  for (const char* program : {"inlined", "inlined_clang"}) {
    const std::vector<JsonFrame> stack = ProbeProgram(program, "leaf").samples.at(0).stack;
    EXPECT_EQ(FunctionAndComment(stack.at(1)), "inner (inlined) at the call of leaf");
    EXPECT_EQ(FunctionAndComment(stack.at(2)), "middle (inlined) at the call of inner");
    EXPECT_EQ(FunctionAndComment(stack.at(3)), "outer at the call of middle");

    const JsonRecord plain = ProbeProgram(program, "leaf", {}, {"--no-inline"}).samples.at(0);
    EXPECT_EQ(plain.stack.at(1), stack.at(3));
  }
}

TEST_F(Stacks, TakeNamesAndLinesFromADebuglink) {
  const std::string program = CopyIn(Program("inlined"), "split");
  RunCommand({"objcopy", "--only-keep-debug", program, program + ".debug"});
  RunCommand({"objcopy", "--strip-all", "--add-gnu-debuglink=" + program + ".debug", program});
  const Trace trace = RunJson({"probe", program + ":leaf", "--", program});
  EXPECT_EQ(FunctionAndComment(trace.samples.at(0).stack.at(1)),
            "inner (inlined) at the call of leaf");
}

TEST_F(Stacks, IgnoreADebugFileFromAnotherBuild) {
  const std::string program = CopyIn(Program("chain_stripped"), "stale");
  RunCommand({"objcopy", "--only-keep-debug", Program("inlined"), program + ".debug"});
  RunCommand({"objcopy", "--add-gnu-debuglink=" + program + ".debug", program});
  const Trace trace = RunJson({"probe", program + ":c", "--", program});
  EXPECT_THAT(trace.samples.at(0).Functions(), Not(Contains("outer")));
  EXPECT_EQ(trace.samples[0].stack.at(1).file, "");
}

void ExpectPlugins(const Trace& trace, const Words& names) {
  ASSERT_EQ(trace.samples.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_THAT(trace.samples[i].FunctionsUpTo("use_plugin"),
                ElementsAre("f", "in_" + names[i], "enter", "use_plugin"));
    EXPECT_TRUE(trace.samples[i].stack_complete);
  }
}

TEST_F(Stacks, FollowTwoLibrariesAtOneAddress) {
  // With the daemon keeping up, the kernel walks the later hits. With it stopped, it must look
  // back.
  for (const bool keeps_up : {true, false}) {
    Words names{"first", "first", "other", "other", "first", "other"};
    // A patched loader waits some seconds for a stopped daemon.
    if (RunsWithFast() && !keeps_up) names = {"first", "other"};
    Puppet puppet;
    Tracer tracer(JsonClient(ProbeF(puppet)));
    if (!keeps_up) daemon().Signal(SIGSTOP);
    std::set<std::string> addresses;
    for (const std::string& name : names) {
      addresses.insert(puppet.Do("plugin " + Program("lib" + name + ".so")));
      if (keeps_up) tracer.AwaitOut("\n");
    }
    daemon().Signal(SIGCONT);
    ASSERT_EQ(addresses.size(), 1) << "the libraries must share an address";
    const Trace trace = tracer.Stop();
    SCOPED_TRACE(trace.err);
    ExpectPlugins(trace, names);
    EXPECT_EQ(trace.summary.at("copied_stacks"), keeps_up ? 2 : names.size());
  }
}

TEST_F(Stacks, FollowALibraryThatIsOverwrittenInPlace) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  for (const char* name : {"libfirst.so", "libother.so"}) {
    WriteWhole(Path("plugin.so"), ReadWhole(Program(name)));
    puppet.Do("plugin " + Path("plugin.so"));
    tracer.AwaitOut("\n");
  }
  ExpectPlugins(tracer.Stop(), {"first", "other"});
}

TEST_F(Stacks, FollowAnExecToOtherCodeAtTheSameAddresses) {
  Puppet puppet({"setarch", "-R", Program("puppet")});
  Tracer tracer(JsonClient(ProbeF(puppet, {Program("chain") + ":c"})));
  puppet.Do("f 1");
  tracer.AwaitOut("\n");
  puppet.Do("exec " + Program("chain"));
  const Trace trace = tracer.Wait();
  ASSERT_EQ(trace.samples.size(), 2);
  EXPECT_EQ(trace.samples[0].stack.at(1).module, Program("puppet"));
  EXPECT_THAT(trace.samples[1].FunctionsUpTo("main"), ElementsAre("c", "b", "a", "main"));
}

TEST_F(Stacks, AreNamedInAProgramThatWasDeleted) {
  Puppet puppet({CopyIn(Program("puppet"), "gone")});
  std::filesystem::remove(Path("gone"));
  Tracer tracer(JsonClient({"probe", "gone:f", "-p", puppet.pid_text()}));
  puppet.Do("f 1");
  EXPECT_THAT(tracer.Stop().samples.at(0).Functions(), Contains("main"));
}

TEST_F(Stacks, StayApartWhenTheyDifferInOneWord) {
  for (const std::string& program : {Program("twins"), Program("twins_frame_pointers")}) {
    const Trace trace = RunJson(
        {"stat", program + ":leaf", "--by", "stack", "--buffer", "256M", "--", program, "20000"});
    ASSERT_EQ(trace.rows.size(), 2);
    EXPECT_THAT(trace.rows[0].FunctionsUpTo("main"),
                ElementsAre("leaf", "shared", "right", "main"));
    EXPECT_THAT(trace.rows[1].FunctionsUpTo("main"), ElementsAre("leaf", "shared", "left", "main"));
    EXPECT_EQ(trace.rows[0].count, 40'000);
    EXPECT_EQ(trace.rows[1].count, 20'000);
    EXPECT_LT(trace.summary.at("copied_stacks"), 60'000);
  }
}

TEST_F(Stacks, AreWholeInManyShortThreads) {
  const Trace trace = RunJson({"stat", Program("short_threads") + ":leaf", "-r", "--by", "stack",
                               "--", Program("short_threads"), "2000"});
  EXPECT_EQ(trace.summary.at("hits"), 10'000);
  EXPECT_EQ(trace.summary.at("cut_stacks"), 0);
}

TEST_F(Stacks, HaveTheNameThatGeneratedCodeHadAtTheHit) {
  Puppet jit({Program("recompiling")});
  Tracer tracer(JsonClient({"probe", "recompiling:leaf", "-p", jit.pid_text()}));
  for (const char* name : {"first", "second", "!anew"}) {
    jit.Do(name);
    tracer.AwaitOut("\n");
  }
  // The daemon finds both of these in the map when it comes to the earlier hit.
  daemon().Signal(SIGSTOP);
  jit.Do("earlier");
  jit.Do("later");
  daemon().Signal(SIGCONT);
  Words names;
  for (const JsonRecord& sample : tracer.Stop().samples) names.push_back(sample.Functions().at(1));
  EXPECT_THAT(names, ElementsAre("first", "second", "anew", "earlier", "later"));
  jit.Finish();
}

TEST_F(Stacks, StayApartWhenThreadsPreemptEachOther) {
  constexpr uint64_t kThreads = 16;
  constexpr uint64_t kCalls = 10'000;
  const Trace trace = RunJson({"stat", Program("crowd") + ":leaf", "--by", "stack,comm", "-e",
                               "task-clock", "--buffer", "512M", "--", Program("crowd"),
                               std::to_string(kThreads), std::to_string(kCalls)});
  EXPECT_EQ(trace.summary.at("hits"), kThreads * kCalls);
  EXPECT_LT(trace.summary.at("copied_stacks"), kThreads * kCalls);
  // Linux 6.1 refuses a thread its storage while another on its CPU is using that. Such hits are
  // lost.
  EXPECT_LT(trace.summary.at("lost"), kCalls);
  ASSERT_EQ(trace.rows.size(), kThreads);
  for (const JsonRecord& row : trace.rows) {
    const Words functions = row.Functions();
    EXPECT_EQ(row.comm,
              fmt::format("depth-{}", std::count(functions.begin(), functions.end(), "descend")));
    EXPECT_TRUE(row.stack_complete);
  }
}

}  // namespace
}  // namespace pmud::test
