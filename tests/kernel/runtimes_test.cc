// Stacks of Node and the JVM are whole and named, or else a notice says which flag is missing.
#include <filesystem>

#include "common/os/system_lookup.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

// Tests share /tmp, but each has pids of its own. So each runtime gets a /tmp of its own too, as it
// would in a container. Its working folder is then the only way to its files.
class RuntimeTest : public KernelTest {
 protected:
  Words InOwnTmp(const Words& command) const {
    std::filesystem::create_directory(Path("tmp"));
    return Words{"-C",
                 Path(""),
                 "unshare",
                 "--mount",
                 "sh",
                 "-c",
                 "mount --bind tmp /tmp && exec env \"$@\"",
                 "sh"} +
           command;
  }

  Words ProbeMalloc(const Puppet& program, int size) const {
    return JsonClient({"probe", "libc:malloc", "--if", fmt::format("arg0 == {}", size), "-p",
                       program.pid_text()});
  }

  // Returns the sample for each order.
  Trace TraceOrders(Puppet& program, int size, const Words& orders) const {
    Tracer tracer(ProbeMalloc(program, size));
    for (const std::string& order : orders) {
      program.Do(order);
      tracer.AwaitOut("\n");
    }
    return tracer.Stop();
  }

  static Words FunctionsWith(const JsonRecord& sample, const std::string& text) {
    Words functions = sample.Functions();
    std::erase_if(functions,
                  [&](const std::string& name) { return name.find(text) == std::string::npos; });
    return functions;
  }
};

class Node : public RuntimeTest {
 protected:
  static constexpr int kSize = 123457;
  static constexpr const char* kMapFlag = "--perf-basic-prof";
  static constexpr const char* kFramesFlag = "--interpreted-frames-native-stack";

  void SetUp() override {
    RuntimeTest::SetUp();
    if (!FindOnPath("node")) GTEST_SKIP() << "this machine has no node";
    CopyIn(SourceFile("tests/programs/allocates.cjs"), "allocates.js");
  }

  Words Command(const Words& flags, const Words& variables = {}) const {
    // Node would look up the script's whole path, which may lead through the old /tmp.
    return InOwnTmp(variables + Words{"node", "--allow-natives-syntax"} + flags +
                    Words{"-e",
                          "vm.compileFunction(fs.readFileSync('allocates.js', 'utf8'), "
                          "['require'], {filename: 'allocates.js'})(require)"});
  }

  std::string NoticesWith(const Words& flags, const Words& variables = {}) const {
    Puppet program(Command(flags, variables));
    const Trace trace = TraceOrders(program, kSize, {"", "heat"});
    EXPECT_EQ(trace.CompleteStacks(), 2);
    return trace.err;
  }
};

TEST_F(Node, StacksAreWholeThroughInterpretedCompiledAndDeoptimizedFrames) {
  Puppet program(Command({kMapFlag, kFramesFlag}));
  const Trace trace = TraceOrders(program, kSize, {"", "heat", "cool"});
  ASSERT_EQ(trace.CompleteStacks(), 3);
  for (const JsonRecord& sample : trace.samples) EXPECT_EQ(sample.stack.back().function, "_start");
  const auto top_level = HasSubstr(" allocates.js:1");
  EXPECT_THAT(
      FunctionsWith(trace.samples[0], "allocates.js"),
      ElementsAre(HasSubstr("inner "), HasSubstr(":~middle "), HasSubstr(":~outer "), top_level));
  EXPECT_THAT(FunctionsWith(trace.samples[1], "allocates.js"),
              ElementsAre(HasSubstr("inner "), testing::ContainsRegex(":\\*'?outer "), top_level));
  // These are V8's own functions, which Debian's build has no symbols for.
  EXPECT_THAT(trace.samples[0].Functions(), Contains(HasSubstr("JSEntryTrampoline")));
  EXPECT_THAT(trace.samples[2].Functions(), Contains(HasSubstr("EnterAtNextBytecode")));
  EXPECT_THAT(trace.err, Not(HasSubstr("Start node")));
}

TEST_F(Node, ANoticeNamesExactlyTheFlagsThatAreMissing) {
  EXPECT_THAT(NoticesWith({}), HasSubstr(fmt::format("with {} and {}.", kMapFlag, kFramesFlag)));
  EXPECT_THAT(NoticesWith({kFramesFlag}), HasSubstr(fmt::format("with {}.", kMapFlag)));
  const std::string with_map = NoticesWith({}, {fmt::format("NODE_OPTIONS={}", kMapFlag)});
  EXPECT_THAT(with_map, HasSubstr(fmt::format("with {}.", kFramesFlag)));
  EXPECT_THAT(with_map, Not(HasSubstr(kMapFlag)));
  // The title overwrites the command line.
  EXPECT_THAT(NoticesWith({kMapFlag, kFramesFlag, "--title=shop"}), Not(HasSubstr("Start node")));
}

class Jvm : public RuntimeTest {
 protected:
  static constexpr int kSize = 123456;
  static constexpr const char* kFlag = "-XX:+PreserveFramePointer";

  void SetUp() override {
    RuntimeTest::SetUp();
    if (!std::filesystem::exists(Program("Allocates.class")))
      GTEST_SKIP() << "a cross build has no JDK";
    CopyIn(Program("Allocates.class"), "Allocates.class");
  }

  // The JVM too would look up its working folder by its path.
  Words Command(const Words& flags, const Words& arguments = {}) const {
    std::filesystem::create_directory(Path("tmp"));
    std::filesystem::copy(Path("Allocates.class"), Path("tmp"),
                          std::filesystem::copy_options::skip_existing);
    return InOwnTmp(Words{"-C", "/tmp", "java", "-Xbatch", "-XX:-Inline"} + flags +
                    Words{"-cp", "/tmp", "Allocates"} + arguments);
  }

  static void DumpMap(const Puppet& program) {
    const Outcome dumped = RunCommand({"nsenter", "--mount", "--target", program.pid_text(), "jcmd",
                                       program.pid_text(), "Compiler.perfmap"});
    ASSERT_EQ(dumped.status, 0) << dumped.out << dumped.err;
  }
};

TEST_F(Jvm, StacksAreWholeAndHaveTheNamesOfTheLatestMap) {
  Puppet program(Command({kFlag}));
  Tracer tracer(ProbeMalloc(program, kSize));
  const auto allocate = [&] {
    program.Do("");
    tracer.AwaitOut("\n");
  };
  const std::string advice = fmt::format("jcmd {} Compiler.perfmap", program.pid());
  allocate();
  EXPECT_THAT(tracer.AwaitErr(advice), HasSubstr("it has written no perf map"));
  DumpMap(program);
  allocate();
  program.Do("heat");
  allocate();
  EXPECT_THAT(tracer.AwaitErr(advice), HasSubstr("compiled after its perf map was written"));
  DumpMap(program);
  allocate();

  const Trace trace = tracer.Stop();
  ASSERT_EQ(trace.CompleteStacks(), 4);
  // Three methods of Unsafe and the native one, and the program's four.
  EXPECT_EQ(FunctionsWith(trace.samples[1], "Interpreter").size(), 7);
  EXPECT_THAT(FunctionsWith(trace.samples[3], "Allocates."),
              ::testing::IsSupersetOf({"int Allocates.inner(int)", "int Allocates.middle(int)",
                                       "int Allocates.outer(int)"}));
  for (const JsonRecord& sample : trace.samples) {
    EXPECT_EQ(sample.stack.size(), trace.samples[0].stack.size());
    EXPECT_THAT(sample.Functions(), Contains("JavaMain"));
  }
  EXPECT_THAT(trace.err, Not(HasSubstr(kFlag)));
}

TEST_F(Jvm, WithoutFramePointersAStackIsCutRatherThanMissingFrames) {
  // C1 leaves the frame pointer alone, and C2 uses it for other things. After the class, the flag
  // is only an argument of the program.
  for (const char* compiler : {"-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"}) {
    SCOPED_TRACE(compiler);
    Puppet program(Command({compiler}, {kFlag}));
    const Trace interpreted = TraceOrders(program, kSize, {""});
    EXPECT_EQ(interpreted.CompleteStacks(), 1);
    EXPECT_THAT(interpreted.err, Not(HasSubstr(kFlag)));
    program.Do("heat");
    const Trace compiled = TraceOrders(program, kSize, {""});
    EXPECT_EQ(compiled.samples.at(0).stack_cut, "no-unwind-info");
    EXPECT_THAT(compiled.err, HasSubstr(fmt::format("Start java with {}.", kFlag)));
  }
}

TEST_F(Jvm, TheFlagMayComeFromAFile) {
  WriteWhole(Path("options"), kFlag);
  std::filesystem::create_directory(Path("tmp"));
  std::filesystem::rename(Path("options"), Path("tmp/options"));
  Puppet program(Command({"@options"}));
  program.Do("heat");
  EXPECT_EQ(TraceOrders(program, kSize, {""}).CompleteStacks(), 1);
}

TEST_F(Jvm, AMapThatIsTooEarlyOrTooLateIsNotUsed) {
  Puppet program(Command({kFlag, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"}));
  const std::string map = Path(fmt::format("tmp/perf-{}.map", program.pid()));
  WriteWhole(map, "1000 7fffffffe000 of an earlier process\n");
  std::filesystem::last_write_time(map,
                                   std::filesystem::last_write_time(map) - std::chrono::hours(1));
  const Trace trace = TraceOrders(program, kSize, {""});
  EXPECT_THAT(trace.samples.at(0).Functions(), Not(Contains("of an earlier process")));
  EXPECT_THAT(trace.err, HasSubstr("-XX:+DumpPerfMapAtExit writes its perf map only after"));
}

}  // namespace
}  // namespace pmud::test
