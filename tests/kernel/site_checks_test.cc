// No probe rests on one table. Where two sources disagree, it is refused, and both are named.
#include "common/bytes.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Field;

class SiteChecks : public KernelTest {
 protected:
  // Counts the calls of a build of mixed.go, with and without returns.
  void ExpectGoIsExact(const std::string& program) const {
    const std::string expected = RunCommand({Program("mixed_go")}).out;
    for (const Words& options : {Words{}, Words{"-r"}}) {
      const Trace trace = RunJson(Words{"stat", program + ":main.main", program + ":main.term"} +
                                  options + Words{"--", program});
      EXPECT_EQ(trace.status, 0) << trace.err;
      EXPECT_THAT(trace.err, HasSubstr(expected));
      EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("main.main", 1), Pair("main.term", 16)));
    }
  }

  // A copy of a Go program, in which the table's header has another address for the code.
  std::string WithTextInHeader(const std::string& name, int64_t change, bool clears) const {
    std::string bytes = ReadWhole(Program(name));
    const size_t section = std::stoull(
        RunCommand({"sh", "-c", "readelf -SW $0 | sed -n 's/.* .gopclntab *[A-Z]* *[0-9a-f]* //p'",
                    Program(name)})
            .out,
        nullptr, 16);
    // The tables of Go 1.18 and of Go 1.20 have the field at the same place.
    EXPECT_THAT(Load<uint32_t>(&bytes[section]), testing::AnyOf(0xfffffff0, 0xfffffff1));
    const size_t field = section + 24;
    std::string text;
    AppendBytes(text, clears ? 0 : Load<uint64_t>(&bytes[field]) + change);
    std::string path = CopyIn(Program(name), name);
    WriteWhole(path, bytes.replace(field, text.size(), text));
    return path;
  }

  std::string Refusal(const std::string& function, const Words& options = {}) const {
    const Outcome outcome = RunClient(Words{"stat", Program("odd_code") + ":" + function} +
                                      options + Words{"--", Program("odd_code")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "");
    return outcome.err;
  }
};

// Go's assembly jumps between functions, calls C, and may use the goroutine's register.
TEST_F(SiteChecks, CallsOfGosAssemblyReturn) {
  const std::string program = Program("mixed_go");
  const Trace trace =
      RunJson({"probe", program + ":internal/bytealg.IndexByte*", program + ":indexbytebody",
               program + ":runtime.asmcgocall*", "-r", "--max-stack", "0", "--", program});
  EXPECT_GT(trace.HitsByFunction().size(), 1);
  EXPECT_THAT(trace.samples, Each(Field(&JsonRecord::ended, Not("unwound"))));
}

TEST_F(SiteChecks, GoWithCIsProbedWhereItsCodeIs) {
  for (const char* name : {"mixed_go", "mixed_go_stripped", "mixed_go_stripped_pie"}) {
    SCOPED_TRACE(name);
    ExpectGoIsExact(Program(name));
  }
}

#ifdef __x86_64__

// As from Go 1.26, which the sweep builds with. An older program does not run once it is changed
// so.
TEST_F(SiteChecks, AGoTableNeedNotSayWhereTheCodeBegins) {
  const auto site = [this](const std::string& program) {
    const std::string text = RunClient({"explain", program + ":main.term"}).out;
    const size_t line = text.find("  site ");
    return text.substr(line, text.find("  cost ") - line);
  };
  for (const char* name : {"mixed_go", "mixed_go_stripped"})
    EXPECT_EQ(site(WithTextInHeader(name, 0, true)), site(Program(name)));
}

TEST_F(SiteChecks, AGoTableThatTheModuleDataContradictsIsNotUsed) {
  const std::string program = WithTextInHeader("mixed_go_stripped", -0x100, false);
  const Outcome outcome = RunClient({"stat", program + ":main.term", "--", program});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Go's function table cannot be used"),
                                 HasSubstr("but the module data says")));
}

TEST_F(SiteChecks, ASymbolThatGosTableContradictsIsRefused) {
  // It is on an instruction, the second of main.remember.
  Shell("cp " + Program("mixed_go") + R"( stray
      text=$(objdump -h stray | awk '$2 == ".text" { print $4 }')
      second=$(objdump --disassemble=main.remember --no-show-raw-insn stray | grep -A 2 'remember>:' | tail -n 1)
      offset=$((0x$(echo ${second%%:*}) - 0x$text))
      objcopy --add-symbol stray=.text:$offset,function stray)");
  const Outcome outcome = RunClient({"explain", Path("stray") + ":stray"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("the symbol table says that a function begins at"),
                                 HasSubstr("Go's function table has that inside main.remember")));
}

TEST_F(SiteChecks, ASymbolInsideAnInstructionIsRefused) {
  EXPECT_THAT(Refusal("inside_instruction"),
              AllOf(HasSubstr("the symbol table says that an instruction begins at"),
                    HasSubstr("by the symbol wide_constant that is inside the one at")));
  EXPECT_THAT(Refusal("inside_unnamed"), HasSubstr("by the unwind table that is inside the one"));
}

TEST_F(SiteChecks, ASymbolIsNotConfirmedByAnotherWrongOne) {
  EXPECT_THAT(Refusal("wrong_second"), HasSubstr("by decoding the code before it that is inside"));
}

TEST_F(SiteChecks, ASymbolPastTheEndOfItsSectionIsRefused) {
  EXPECT_THAT(Refusal("past_the_end"), HasSubstr("the file's header has no code there"));
}

TEST_F(SiteChecks, ASymbolInsideAFunctionIsRefused) {
  EXPECT_THAT(Refusal("inside_function"),
              HasSubstr("the unwind table has that in the middle of a function"));
}

TEST_F(SiteChecks, ASymbolAfterDataNeedsACallToConfirmIt) {
  EXPECT_EQ(ProbeProgram("odd_code", "called_after_data").samples.size(), 5);
  EXPECT_THAT(Refusal("lonely_after_data"), HasSubstr("only the symbol table says"));
}

TEST_F(SiteChecks, AnInstructionThatTheLoaderRewritesIsSteppedPast) {
  const Trace trace = ProbeProgram("odd_code", "relocated", {}, {"-r"});
  EXPECT_THAT(trace.Calls(), ElementsAre("relocated() = 7", "relocated() = 8", "relocated() = 9",
                                         "relocated() = 10", "relocated() = 11"));
}

TEST_F(SiteChecks, CodeInAWritableSegmentIsRefused) {
  EXPECT_THAT(Refusal("writable"), HasSubstr("its code is in a writable segment"));
}

TEST_F(SiteChecks, AGlobOverWrongSymbolsChangesNoResult) {
  for (const Words& options : {Words{}, Words{"-r"}}) {
    const Trace trace = ProbeProgram("odd_code", "[a-z]*_*", {}, options);
    EXPECT_THAT(trace.err, HasSubstr(RunCommand({Program("odd_code")}).out));
    EXPECT_THAT(trace.err, HasSubstr("inside_function, inside_instruction, inside_unnamed"));
    EXPECT_EQ(trace.HitsByFunction().at("called_after_data"), 5);
  }
}

TEST_F(SiteChecks, PaddingIsSteppedPastInAFunctionWithAnIndirectJump) {
  for (const char* program : {"ways_out_padded", "ways_out_much_padded"}) {
    for (const char* function : {"by_case", "through_pointer"}) {
      const Trace trace = ProbeProgram(program, function);
      EXPECT_THAT(trace.err, HasSubstr("sum 190"));
      EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair(function, 5)));
    }
  }
}

TEST_F(SiteChecks, PaddingIsNotSteppedPastOntoACase) {
  EXPECT_THAT(Refusal("loops_through_table"), HasSubstr("FUNCTION+OFFSET"));
  EXPECT_EQ(ProbeProgram("odd_code", "loops_through_table+5").samples.size(), 15);
}

TEST_F(SiteChecks, ASplitStackIsWalkedThroughItsSegments) {
  for (const Words& flags : {Words{}, Words{"--no-kernel-unwind"}}) {
    StartDaemon(flags);
    const Trace trace = ProbeProgram("segments", "dig", {}, {"--max-stack", "1000"});
    ASSERT_EQ(trace.samples.size(), 100);
    EXPECT_THAT(trace.samples, Each(Field(&JsonRecord::stack_cut, "")));
    const Words functions = trace.samples.back().Functions();
    EXPECT_EQ(std::ranges::count(functions, "dig"), 100);
    EXPECT_THAT(functions, AllOf(Contains("__morestack"), Contains("main")));
  }
}

// No machine that the tests run on need have shadow stacks, so the daemon is told that this one
// has.
TEST_F(SiteChecks, NoProbeSitsOnACallInAProcessWithAShadowStack) {
  WriteWhole(Path("cpuinfo"), "flags\t\t: fpu user_shstk\n");
  const auto run = [&](const std::string& tunables, const Words& arguments) {
    return RunCommand(Words{"unshare", "--mount", "sh", "-c",
                            "cd $0 && mount --bind cpuinfo /proc/cpuinfo && exec \"$@\"", Path(""),
                            "env", "GLIBC_TUNABLES=" + tunables, ClientPath()} +
                      arguments);
  };
  // Its functions begin with a call of the profiler.
  const std::string program = Program("ways_out_profiled");
  const Words stat{"stat", program + ":doubled", "--", program};
  const Outcome refused = run("glibc.cpu.hwcaps=SHSTK", stat);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("which has a shadow stack"));
  const Outcome warned = run("", stat);
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(warned.err, HasSubstr("the probe on doubled is at a call"));

  // Here the call is only the cheaper site.
  const Words explain{"explain", Program("odd_code") + ":calls_at_once"};
  EXPECT_THAT(run("", explain).out, HasSubstr("instruction  sub"));
}

#endif

}  // namespace
}  // namespace pmud::test
