// Debug info that exists is read, or a notice and every error that it causes say why it was not.
#include <sstream>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::AllOf;

class DebugInfos : public KernelTest {
 protected:
  // For a build of inlined.c.
  void ExpectRead(const std::string& program) const {
    const Trace trace = RunJson({"probe", program + ":inner", "--", program});
    EXPECT_THAT(trace.samples.at(0).FunctionsUpTo("outer"),
                ElementsAre("inner", "middle", "outer"));
    EXPECT_THAT(trace.err, Not(HasSubstr("not read")));
    EXPECT_THAT(RunJson({"probe", program + ":outer", "--args", "--", program}).Calls(),
                ElementsAre("outer(1)"));
  }

  void ExpectUnread(const std::string& program, const std::string& cause) const {
    const auto names_cause = AllOf(HasSubstr("not read"), HasSubstr(cause));
    const Trace trace = RunJson({"probe", program + ":leaf", "-a", "arg0:int", "--", program});
    EXPECT_THAT(trace.Calls(), ElementsAre("leaf(4)"));
    EXPECT_THAT(trace.err, names_cause);
    EXPECT_THAT(RunClient({"stat", program + ":leaf", "--", program}).err, names_cause);
    const Outcome explained = RunClient({"explain", program + ":leaf"});
    EXPECT_THAT(explained.out + explained.err, names_cause);

    for (const Words& needs_it : {Words{program + ":outer", "--args"},
                                  {program + ":outer", "-a", "x"},
                                  {program + ":inner"},
                                  {program + ":" + LineOf("inlined.c", "the call of leaf")}}) {
      const Outcome outcome = RunClient(Words{"explain"} + needs_it);
      EXPECT_NE(outcome.status, 0);
      EXPECT_THAT(outcome.err, AllOf(names_cause, Not(HasSubstr("with -g"))));
    }
  }

  // Overwrites bytes of the section, from `offset` on.
  static void Damage(const std::string& path, const std::string& section, size_t offset,
                     const std::string& bytes) {
    const std::string sections = RunCommand({"readelf", "-SW", path}).out;
    std::istringstream line(sections.substr(sections.find(section + " ")));
    std::string skipped;
    size_t start = 0;
    line >> skipped >> skipped >> skipped >> std::hex >> start;
    WriteWhole(path, ReadWhole(path).replace(start + offset, bytes.size(), bytes));
  }
};

TEST_F(DebugInfos, CompressedWithZstdIsRead) {
  ExpectRead(Program("inlined_zstd"));
  CopyIn(Program("inlined"), "program");
  Shell(
      "objcopy --only-keep-debug --compress-debug-sections=zstd program program.debug;"
      "objcopy --strip-all --add-gnu-debuglink=program.debug program");
  ExpectRead(Path("program"));
}

TEST_F(DebugInfos, InSplitFilesIsNamed) {
  for (const char* program : {"inlined_split", "inlined_split_4"}) {
    ExpectUnread(Program(program), "inlined.c.dwo, and pmud cannot read .dwo or .dwp files");
    // The table's line there is one of `inner`.
    const JsonFrame caller = ProbeProgram(program, "leaf").samples.at(0).stack.at(1);
    EXPECT_EQ(caller.function, "outer");
    EXPECT_EQ(caller.line, 0);
  }
}

TEST_F(DebugInfos, OfAnUnknownVersionOrDamagedIsNamed) {
  constexpr size_t kVersionOffset = 4;
  Damage(CopyIn(Program("inlined"), "future"), ".debug_info", kVersionOffset, "\x09");
  ExpectUnread(Path("future"), "of another DWARF version");

  constexpr size_t kHeaderBytes = 24;
  Damage(CopyIn(Program("inlined_zstd"), "zstd"), ".debug_info", kHeaderBytes, "none");
  ExpectUnread(Path("zstd"), "its section .debug_info is damaged");
  Damage(CopyIn(Program("inlined_zstd"), "other"), ".debug_info", 0, "\x07");
  ExpectUnread(Path("other"), "compressed in an unknown way");

  constexpr size_t kAfterUnitEntry = 48;
  const std::string garbled = CopyIn(Program("inlined"), "garbled");
  Damage(garbled, ".debug_info", kAfterUnitEntry, std::string(64, '\x7f'));
  ExpectUnread(garbled, "units are damaged");
}

TEST_F(DebugInfos, WithADamagedLineTableStillHasItsValues) {
  constexpr size_t kVersionOffset = 4;
  const std::string program = CopyIn(Program("inlined"), "program");
  Damage(program, ".debug_line", kVersionOffset, "\x09");
  const Trace trace = RunJson({"probe", program + ":outer", "--args", "--", program});
  EXPECT_THAT(trace.Calls(), ElementsAre("outer(1)"));
  EXPECT_THAT(trace.err, HasSubstr("not read: a table of its lines"));
  EXPECT_THAT(RunClient({"explain", program + ":inlined.c:7"}).err,
              HasSubstr("a line needs it: a table of its lines"));
}

TEST_F(DebugInfos, FromAnotherBuildIsNamedWhileItIsThere) {
  CopyIn(Program("inlined"), "program");
  CopyIn(Program("clones"), "other");
  Shell(
      "objcopy --only-keep-debug other program.debug;"
      "objcopy --strip-debug --add-gnu-debuglink=program.debug program");
  ExpectUnread(Path("program"), Path("program.debug") + " is from another build");
  Shell("rm program.debug");
  EXPECT_THAT(RunClient({"stat", Path("program") + ":leaf", "--", Path("program")}).err,
              Not(HasSubstr("not read")));
}

TEST_F(DebugInfos, WithoutTheFileThatDwzSharesIsNamed) {
  CopyIn(Program("inlined"), "program");
  Shell("cp program twin; dwz -m shared.dwz -r program twin; mv shared.dwz away");
  ExpectUnread(Path("program"), "dwz moved a part of it to shared.dwz");
  Shell("mv away shared.dwz");
  ExpectRead(Path("program"));
}

TEST_F(DebugInfos, ACallAfterAnInlinedFunctionHasItsOwnLine) {
  const JsonFrame caller = ProbeProgram("row_marks", "leaf").samples.at(0).stack.at(1);
  EXPECT_EQ(caller.function, "dispatch");
  EXPECT_EQ(fmt::format("row_marks.c:{}", caller.line),
            LineOf("row_marks.c", "the call after the inlined end"));
}

TEST_F(DebugInfos, ALineOfDiscardedCodeIsNotLookedForInOtherCode) {
  const Outcome outcome = RunClient(
      {"explain", Program("row_marks") + ":" + LineOf("row_marks.c", "the discarded line")});
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("has no code, so the probe is on"));
}

}  // namespace
}  // namespace pmud::test
