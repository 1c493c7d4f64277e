// A patch displaces some instructions. The program computes the same, wherever they are.
#include <csignal>
#include <random>

#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

using ::testing::Each;
using Windows = PatchTest;

// Writes a function of many short blocks that jump to each other, directly and through a table.
// Each block uses up some of the fuel in %edi, so it ends. Most instructions have two or three
// bytes.
std::string RandomFunction(int number, std::mt19937& random) {
  const int blocks = 2 + static_cast<int>(random() % 8);
  const auto label = [&](uint64_t block) { return fmt::format(".L{}_{}", number, block % blocks); };
  std::string code =
      fmt::format(".globl r{0}\n.type r{0}, @function\nr{0}: .cfi_startproc\n", number);
  code += "mov %esi, %eax\n";
  for (int block = 0; block < blocks; ++block) {
    const Words steps{"inc %eax\n",     "add %edi, %eax\n",
                      "rol $3, %eax\n", "add seven(%rip), %eax\n",
                      "not %al\n",      ""};
    code += label(block) + ": " + steps[random() % steps.size()];
    const std::string leave =
        number > 0 && random() % 4 == 0 ? fmt::format("jmp r{}\n", random() % number) : "ret\n";
    const Words ends{
        fmt::format("dec %edi\njg {}\n", label(random())),
        fmt::format("dec %edi\njg {}\n{}", label(random()), leave),
        fmt::format(
            "dec %edi\njle 1f\nmov %eax, %ecx\nand $1, %ecx\nlea {0}t(%rip), %rdx\n"
            "movslq (%rdx,%rcx,4), %rcx\nadd %rdx, %rcx\njmp *%rcx\n1:\n.pushsection .rodata\n"
            "{0}t: .long {1} - {0}t, {2} - {0}t\n.popsection\n",
            label(block), label(random()), label(random())),
        fmt::format("test $1, %al\njz 1f\n{}1:\n", leave)};
    code += ends[random() % ends.size()];
  }
  code += fmt::format("ret\n.cfi_endproc\n.size r{0}, . - r{0}\n", number);
  return code + (random() % 2 == 0 ? ".p2align 4\n" : "");
}

std::map<std::string, double> Endings(const Trace& trace) {
  std::map<std::string, double> endings;
  for (const JsonRecord& row : trace.rows) {
    for (const auto& [name, count] : row.numbers) {
      if (name.starts_with("ended.")) endings[row.function + ' ' + name] += count;
    }
  }
  return endings;
}

TEST_F(Windows, ThatBranchesAndTablesEnterChangeNoResult) {
  const std::string program = OwnProgram("windows");
  Words specs;
  for (const char* function : {"loops_early", "has_close_cases", "is_short", "comes_*",
                               "calls_first", "loads_by_pc", "begins_with_pad", "has_live_state"})
    specs.push_back(program + ":" + function);
  const Trace hits = TraceUnchanged(Words{"stat"} + specs, {program});
  const Trace calls = TraceUnchanged(Words{"stat", "-r"} + specs, {program});
  for (const Trace& trace : {hits, calls}) {
    ExpectAllPatched(trace);
    EXPECT_EQ(trace.rows.size(), 10);
    EXPECT_THAT(trace.HitsByFunction(), Each(Pair(testing::_, 300)));
  }
  EXPECT_THAT(Endings(calls), Each(Pair(testing::EndsWith("ended.return"), 300)));
}

TEST_F(Windows, AHookKeepsTheRedZoneTheFlagsAndEveryRegister) {
  const std::string program = OwnProgram("windows");
  ASSERT_THAT(RunCommand({program}).out, HasSubstr("has_live_state 0, errno 33\n"));
  const Trace trace = TraceUnchanged(
      {"probe", program + (kIsArm64 ? ":has_live_state+256" : ":has_live_state+64")}, {program});
  ExpectAllPatched(trace);
  EXPECT_EQ(trace.samples.size(), 300);
}

TEST_F(Windows, AFunctionWithoutRoomGetsAUprobeAndExplainSaysWhy) {
  const std::string program = OwnProgram("windows");
  const Words specs{program + ":only_returns", program + ":comes_*", "-r"};
  const Trace trace = TraceUnchanged(Words{"stat"} + specs, {program});
  EXPECT_THAT(Endings(trace), Each(Pair(testing::EndsWith("ended.return"), 300)));
  EXPECT_THAT(trace.summary,
              testing::IsSupersetOf(
                  {Pair("engines/patch/functions", 3), Pair("engines/patch/hits", 900),
                   Pair("engines/uprobe/functions", 1), Pair("engines/uprobe/hits", 300)}));
  EXPECT_THAT(trace.err, HasSubstr("--fast uses uprobes for " + program + ":only_returns: "));

  const std::string explained = RunClient(Words{"explain", "--fast"} + specs).out;
  EXPECT_EQ(CountOf(explained, "engine       patch\n"), 3) << explained;
  const std::string why = kIsArm64 ? "the instruction at 0x" : "there is no room for a jump at 0x";
  EXPECT_EQ(CountOf(explained, "engine       uprobe: " + why), 1);
  const std::string json = RunCommand(JsonClient(Words{"explain", "--fast"} + specs)).out;
  EXPECT_EQ(CountOf(json, R"("engine":"patch","why_not_patched":null)"), 3) << json;
}

TEST_F(Windows, ASignalHandlerMayReturnIntoOneThatCameOrWentMeanwhile) {
  Puppet program({OwnProgram("interrupted"), "wait"});
  ASSERT_EQ(program.Do(""), "in the handler\n");
  Tracer tracer(
      JsonClient({"probe", "--fast", "-r", "interrupted:loads_second", "-p", program.pid_text()}));
  EXPECT_EQ(program.Do(""), "result 2\n");
  ASSERT_EQ(program.Do(""), "in the handler\n");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(program.Do(""), "result 2\n");
  ExpectAllPatched(trace);
  EXPECT_THAT(trace.Calls(), ElementsAre("loads_second() pending"));
  // On arm64 a window has no second instruction.
  EXPECT_EQ(CountOf(trace.err, "faulted while it ran from a patch"), kIsArm64 ? 0 : 1);
}

TEST_F(Windows, AHandlerSeesAFaultOfAFirstInstructionThereAndCanThrow) {
  const Words command{OwnProgram("interrupted"), "throw"};
  ASSERT_EQ(RunCommand(command).out, "caught at byte 0\n");
  const Trace trace = TraceUnchanged({"probe", "-r", command[0] + ":loads_first"}, command);
  ExpectAllPatched(trace);
  EXPECT_THAT(trace.Calls(), ElementsAre("loads_first() unwound"));
}

TEST_F(Windows, AFaultWithoutAHandlerKillsAsItWouldUntraced) {
  const Words command{OwnProgram("interrupted"), "die"};
  const Trace trace = TraceUnchanged({"probe", "-r", command[0] + ":loads_second"}, command);
  EXPECT_EQ(trace.status, 128 + SIGSEGV);
  EXPECT_THAT(trace.Calls(), ElementsAre("loads_second() exit"));
}

TEST_F(Windows, InSeededRandomCodeChangeNoResultAndCountAsUprobesDo) {
  if (kIsArm64) GTEST_SKIP() << "no branch can enter a window of one instruction";
  constexpr int kFunctions = 400;
  std::mt19937 random(17);  // NOLINT(cert-msc51-cpp)
  std::string code = ".data\nseven: .long 7\n.text\n";
  std::string main = "#include <stdio.h>\nint main(void) {\n";
  for (int number = 0; number < kFunctions; ++number) {
    code += RandomFunction(number, random);
    main += fmt::format(
        "int r{0}(int, int); for (int n = 0; n < 12; n++) printf(\"%d \", r{0}(n, n * 5));\n",
        number);
  }
  WriteWhole(Path("code.s"), code + ".section .note.GNU-stack, \"\", @progbits\n");
  WriteWhole(Path("main.c"), main + "}\n");
  Shell("gcc main.c code.s -o random");

  const Words arguments{"stat", Path("random") + ":r[0-9]*", "-r"};
  const Trace patched = TraceUnchanged(arguments, {Path("random")});
  const Trace uprobed = RunJson(arguments + Words{"--", Path("random")});
  EXPECT_EQ(patched.HitsByFunction(), uprobed.HitsByFunction());
  EXPECT_GT(patched.summary.at("engines/patch/functions"), kFunctions * 3 / 4) << patched.err;
  // A jump from one engine to the other ends a call early, and a notice then says so.
  const bool has_split_calls = patched.err.find("ends as tail-call") != std::string::npos;
  for (const auto& [ending, count] : Endings(patched))
    EXPECT_TRUE(ending.ends_with("return") || (has_split_calls && ending.ends_with("tail-call")))
        << ending;
}

}  // namespace
}  // namespace pmud::test
