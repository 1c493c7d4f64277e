// A name means the calls that its reader expects, or a notice says what it means instead.
#include <csignal>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::AllOf;

using Meanings = KernelTest;

TEST_F(Meanings, FoldedFunctionsGetANotice) {
  const Trace trace = ProbeProgram("folded", "area");
  EXPECT_EQ(trace.samples.size(), 7);
  EXPECT_THAT(trace.err, HasSubstr("area shares its code with area_of_square, so calls of either"));
  EXPECT_THAT(ProbeProgram("folded", "volume").err, Not(HasSubstr("shares")));
  EXPECT_THAT(RunClient({"explain", "libc:malloc", "libc:open"}).out, Not(HasSubstr("shares")));
}

TEST_F(Meanings, ACoroutineCountsOnceAndNamesItsBody) {
  for (const auto& [program, body] :
       {std::pair("coroutine", "Squares.actor"), {"coroutine_clang", "Squares.resume"}}) {
    const Trace trace = ProbeProgram(program, "Squares");
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("Squares", 1)));
    EXPECT_THAT(trace.err, HasSubstr(fmt::format("Squares (resumed as {}) is a coroutine", body)));
  }
  EXPECT_EQ(ProbeProgram("coroutine_clang", "Squares.resume").samples.size(), 3);
}

TEST_F(Meanings, AnAsyncFunctionSaysWhatIsTimed) {
  EXPECT_THAT(ProbeProgram("future", "future::load", {}, {"-r"}).err,
              HasSubstr("(whose body is future::load::{{closure}}) is async"));
  EXPECT_EQ(ProbeProgram("future", "future::load::{{closure}}").samples.size(), 1);
  EXPECT_THAT(ProbeProgram("future", "future::plain", {}, {"-r"}).err, Not(HasSubstr("async")));
  EXPECT_THAT(ProbeProgram("future_plain", "future::load", {}, {"-r"}).err,
              HasSubstr("If that is an async fn"));
}

TEST_F(Meanings, ADestructorWithTwoFormsGetsANotice) {
  const Trace trace = ProbeProgram("coroutine", "Shape::~Shape");
  EXPECT_EQ(trace.samples.size(), 2);
  EXPECT_THAT(trace.err, HasSubstr("Such a deletion is two hits"));
}

TEST_F(Meanings, AGoCallThroughAWrapperCountsOnce) {
  for (const char* program : {"mixed_go", "mixed_go_stripped"}) {
    for (const char* glob : {"main.Larger*", "main.*Total"}) {
      SCOPED_TRACE(std::string(program) + ":" + glob);
      EXPECT_EQ(ProbeProgram(program, glob).samples.size(), 5);
      EXPECT_EQ(ProbeProgram(program, glob, {}, {"-r"}).samples.size(), 5);
    }
  }
}

TEST_F(Meanings, AGoWrapperThatIsProbedGetsANotice) {
  EXPECT_THAT(ProbeProgram("mixed_go", "main.(*Counter).Total").err, HasSubstr("as a wrapper"));
  EXPECT_THAT(ProbeProgram("mixed_go", "main.Counter.Total").err, Not(HasSubstr("wrapper")));
}

TEST_F(Meanings, AStrippedGoFrameHasNoLineOfAnInlinedFunction) {
  const JsonRecord sample = ProbeProgram("mixed_go_stripped", "main.remember").samples.at(0);
  ASSERT_THAT(sample.FunctionsUpTo("main.main"),
              ElementsAre("main.remember", "main.term", "main.main"));
  EXPECT_EQ(sample.stack[1].line, 0);
  EXPECT_EQ("mixed.go:" + std::to_string(sample.stack[2].line), LineOf("mixed.go", "n = term(n)"));
}

TEST_F(Meanings, AnOlderVersionOfAFunctionIsNamed) {
  EXPECT_THAT(RunClient({"explain", "libc:glob"}).out,
              HasSubstr("older release calls glob@GLIBC_"));
  EXPECT_THAT(RunClient({"explain", "libc:dlopen"}).out, Not(HasSubstr("older release")));
}

TEST_F(Meanings, AFunctionThatTheTargetTakesFromElsewhereGetsANotice) {
  const auto from_jemalloc = AllOf(HasSubstr("libc: the target takes malloc from /"),
                                   HasSubstr("libjemalloc.so.2, so only calls"));
  EXPECT_THAT(RunClient({"stat", "libc:malloc", "--", "redis-server", "--version"}).err,
              from_jemalloc);

  Puppet preloaded({"LD_PRELOAD=libjemalloc.so.2", Program("puppet")});
  EXPECT_THAT(RunClient({"stat", "libc:malloc", "-p", preloaded.pid_text(), "-d", "1ms"}).err,
              from_jemalloc);

  EXPECT_THAT(RunClient({"stat", "libc:malloc", "--", Program("chain_static")}).err,
              HasSubstr("the target takes malloc from " + Program("chain_static")));
  EXPECT_THAT(RunClient({"stat", "libc:malloc", "--", Program("chain")}).err,
              Not(HasSubstr("takes malloc")));
}

TEST_F(Meanings, AnImportedFunctionNamesItsLibrary) {
  const std::string program = Program("relay");
  const Outcome outcome = RunClient({"stat", program + ":far_end", "--", program});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("Probe the library that does: libfar_end:far_end\n"));
  EXPECT_EQ(RunJson({"stat", "libfar_end:far_end", "--", program}).summary.at("hits"), 3);
  EXPECT_THAT(RunClient({"explain", program + ":far_end"}).err,
              HasSubstr("that does: " + Program("libfar_end.so") + ":far_end\n"));
}

TEST_F(Meanings, AFileThatIsReplacedGetsANotice) {
  const std::string program = CopyIn(Program("chain"), "program");
  Tracer tracer(JsonClient({"stat", program + ":c"}));
  RunCommand({program});
  Shell("cp program new && mv new program && ./program");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("hits"), 1);
  EXPECT_THAT(trace.err, HasSubstr(program + " was replaced or removed during the trace"));
}

TEST_F(Meanings, ADebugFileThatIsNotElfGetsANotice) {
  const std::string program = CopyIn(Program("inlined"), "program");
  Shell(
      "objcopy --only-keep-debug program own.debug; "
      "objcopy --strip-debug --add-gnu-debuglink=own.debug program");
  const Words stat{"stat", program + ":leaf", "--", program};
  EXPECT_THAT(RunClient(stat).err, Not(HasSubstr("not read")));
  WriteWhole(Path("own.debug"), "<html>404</html>");
  StartDaemon();
  EXPECT_THAT(RunClient(stat).err, HasSubstr("own.debug is not an ELF file"));
}

TEST_F(Meanings, UntilIsRefusedOnAFunction) {
  const Outcome outcome =
      RunClient({"probe", Program("chain") + ":c", "-r", "--until", "x", "--", Program("chain")});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("--until"));
}

#ifdef __x86_64__

TEST_F(Meanings, LibcIsTheTargetsOwnOnMusl) {
  for (const char* spec : {"libc:printf", "libc.so:printf", "ld-musl-x86_64.so.1:printf"}) {
    const Trace trace = RunJson({"probe", spec, "--", Program("ways_out_musl")});
    ASSERT_EQ(trace.samples.size(), 1) << spec;
    EXPECT_THAT(trace.samples[0].stack.at(0).module, HasSubstr("musl"));
    EXPECT_THAT(trace.err, Not(HasSubstr("does not use")));
  }
}

#endif

class RunningCode : public KernelTest {
 protected:
  static std::string Spec(const std::string& where) { return OwnProgram("restless") + ":" + where; }
};

TEST_F(RunningCode, AProcessThatRunsACopyIsRefusedOrNamed) {
  Puppet copier({OwnProgram("restless"), "copy"});
  const Outcome alone = RunClient({"stat", Spec("untouched"), "-p", copier.pid_text()});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, HasSubstr("process " + copier.pid_text() + " runs a copy of that code"));

  const std::string missed = "are missed in process " + copier.pid_text() + ",";
  Puppet plain({OwnProgram("restless")});
  Tracer tracer(JsonClient({"stat", Spec("untouched")}));
  EXPECT_THAT(copier.Finish().out, HasSubstr("2001 6"));
  EXPECT_THAT(plain.Finish().out, HasSubstr("1001 3"));
  const Trace all = tracer.Stop();
  EXPECT_EQ(all.summary.at("hits"), 1);
  EXPECT_THAT(all.err, HasSubstr(missed));
}

TEST_F(RunningCode, AFunctionThatTheTargetHasRewrittenIsLeftOut) {
  Puppet target({OwnProgram("restless"), "hook"});
  EXPECT_THAT(RunClient({"stat", Spec("hooked"), "-p", target.pid_text()}).err,
              HasSubstr("has changed that code in its memory"));
  Tracer tracer(JsonClient({"stat", Spec("[hu]*ed"), "-r", "-p", target.pid_text()}));
  EXPECT_THAT(target.Finish().out, HasSubstr("4 6"));
  const Trace trace = tracer.Wait();
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("untouched", 1)));
  EXPECT_THAT(trace.err, HasSubstr("as the target runs them: hooked"));
}

TEST_F(RunningCode, CodeThatIsWritableIsRefused) {
  Puppet target({OwnProgram("restless"), "open"});
  const Outcome outcome = RunClient({"stat", Spec("untouched"), "-p", target.pid_text()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("has that code in writable or shared memory"));
}

TEST_F(RunningCode, ACommandThatIsToldToCopyItsCodeIsRefused) {
  const std::string node = CopyIn(OwnProgram("restless"), "node");
  const Words stat{"stat", node + ":untouched", "--", node, "copy"};
  for (const Words& command : {Client(stat + Words{"--use-largepages=on"}),
                               Words{"NODE_OPTIONS=--use-largepages=silent"} + Client(stat),
                               Words{"HUGETLB_ELFMAP=R"} + Client(stat)}) {
    const Outcome outcome = RunCommand(command);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("Run the command without that setting"));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(RunClient({"stat", node + ":untouched", "--", node, "--use-largepages=off"}).status, 0);
}

TEST_F(RunningCode, ADeathByACopiedBreakpointIsNamed) {
  const Trace trace = RunJson({"stat", Spec("untouched"), "--", OwnProgram("restless"), "copy"});
  EXPECT_EQ(trace.status, 128 + SIGTRAP);
  EXPECT_THAT(trace.err, AllOf(HasSubstr("died of SIGTRAP"), HasSubstr("copies its code")));
  EXPECT_THAT(
      RunClient({"stat", Spec("untouched"), "--", OwnProgram("restless"), "copy", "fork"}).err,
      HasSubstr("died of SIGTRAP"));
  EXPECT_THAT(RunClient({"stat", Spec("untouched"), "--", OwnProgram("restless")}).err,
              Not(HasSubstr("SIGTRAP")));
}

}  // namespace
}  // namespace pmud::test
