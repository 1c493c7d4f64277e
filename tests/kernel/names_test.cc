// Each form of WHERE means what the user meant, says what it resolved to, and counts a call once.
#include <fstream>

#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::AnyOf;

class Names : public KernelTest {
 protected:
  Trace Stat(const Words& specs_and_options, const Words& command) const {
    return RunJson(Words{"stat"} + specs_and_options + Words{"--"} + command);
  }

  // Less those of the program's start and end.
  int64_t HitsOf1000(const std::string& spec, const Words& command) const {
    const auto hits = [&](const char* count) {
      return Stat({spec}, command + Words{count}).summary.at("hits");
    };
    return hits("1000") - hits("0000");
  }
};

TEST_F(Names, AnIfuncMeansTheCodeThatIsChosen) {
  EXPECT_EQ(HitsOf1000("libc:strlen", {Program("strings")}), 1000);
  EXPECT_EQ(HitsOf1000("libc:memcpy", {Program("strings")}), 1000);
  EXPECT_EQ(CountOf(RunClient({"explain", "libc:strlen"}).out, "an IFUNC, whose code is __strlen_"),
            1);
  EXPECT_THAT(RunClient({"probe", "libc:gettimeofday", "-d", "1ms"}).err, HasSubstr("vDSO"));
}

#ifdef __x86_64__  // only there does glibc 2.36 share such code, and take a list of features
TEST_F(Names, AnIfuncSaysWhatSharesItsCode) {
  EXPECT_THAT(Stat({"libc:memcpy"}, {Program("strings")}).err,
              HasSubstr("memcpy shares its code with memmove"));
}

TEST_F(Names, AnIfuncIsChosenWithTheTargetsOwnTunables) {
  const Words command = Client({"stat", "--format", "json", "libc:strlen", "--by", "stack", "--",
                                Program("strings"), "1000"});
  const Trace trace =
      ParseTrace(RunCommand(Words{"GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-AVX512VL"} + command));
  EXPECT_EQ(trace.rows.at(0).count, 1000);
  EXPECT_EQ(trace.rows[0].stack.at(0).function, "__strlen_sse2");
}
#endif

TEST_F(Names, TheResolversOfAnotherBuildOfGlibcAreNotTrusted) {
  const std::string libc = CopyIn(kLibc, "libc.so.6");
  EXPECT_THAT(RunClient({"explain", libc + ":strlen"}).out, Not(HasSubstr("each variant")));
  std::ofstream(libc, std::ios::app) << "another build";
  EXPECT_THAT(RunClient({"explain", libc + ":strlen"}).out, HasSubstr("each variant"));
}

TEST_F(Names, ALibrarysResolverIsNotRunAsRoot) {
  EXPECT_THAT(RunClient({"explain", Program("liblibrary.so") + ":chosen"}).out,
              HasSubstr("whose code is for_others"));
}

TEST_F(Names, AnIfuncOfAProgramHasEachOfItsVariantsProbed) {
  EXPECT_EQ(HitsOf1000(Program("strings") + ":own", {Program("strings")}), 1000);
  EXPECT_EQ(HitsOf1000(Program("strings_static") + ":strlen", {Program("strings_static")}), 1000);
  EXPECT_THAT(Stat({Program("strings") + ":own"}, {Program("strings")}).err,
              HasSubstr("each variant"));
}

TEST_F(Names, VersionsAreOneFunctionOrTheOneThatIsNamed) {
  EXPECT_THAT(Stat({"libc:pthread_create"}, {Program("faults")}).HitsByFunction(),
              ElementsAre(Pair("pthread_create", 4)));
  const auto site = [&](const char* spec) {
    return RunClient({"explain", spec, "--format", "json"}).out;
  };
  EXPECT_EQ(CountOf(site("libc:glob"), "\"site\""), 1);
  EXPECT_EQ(site("libc:glob"), site("libc:glob@GLIBC_2.27"));
  EXPECT_THAT(site(kIsArm64 ? "libc:glob@GLIBC_2.17" : "libc:glob@GLIBC_2.2.5"),
              HasSubstr("lstat_compat"));
  EXPECT_THAT(site("libc:glob"), Not(HasSubstr("lstat_compat")));
}

TEST_F(Names, AFunctionThatMovedToLibcPointsThere) {
  const Outcome outcome = RunClient({"probe", "libpthread:pthread_create"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("libc:pthread_create"));
}

TEST_F(Names, ClonesAndPartsCountUnderTheSourcesName) {
  const std::string symbols = RunCommand({"nm", Program("clones")}).out;
  for (const char* piece :
       {"with_cold.cold", "with_part.part.0", "with_isra.isra.0", "with_constprop.constprop.0"})
    ASSERT_THAT(symbols, HasSubstr(piece));
  EXPECT_THAT(Stat({Program("clones") + ":with_*"}, {Program("clones")}).HitsByFunction(),
              ElementsAre(Pair("with_cold", 100), Pair("with_constprop", 100),
                          Pair("with_isra", 100), Pair("with_part", 100)));
  const Trace plain = Stat({Program("clones_plain") + ":with_*", "-r"}, {Program("clones_plain")});
  for (const JsonRecord& row : plain.rows)
    EXPECT_EQ(row.numbers.at("ended.return"), 100) << row.function;
  EXPECT_EQ(plain.rows.size(), 3);
  EXPECT_THAT(plain.err, HasSubstr("the compiler split with_part"));
}

TEST_F(Names, AClonesArgumentsAreThoseOfTheSourceOrNull) {
  const Words options{"-a", "fixed=arg0:s64", "-a", "n=arg1:s64", "-n", "2", "--max-stack", "0"};
  EXPECT_THAT(ProbeProgram("clones", "with_constprop", {}, options).Calls(),
              ElementsAre("with_constprop(12345, 0)", "with_constprop(12345, 1)"));
  EXPECT_THAT(
      ProbeProgram("clones_plain", "with_constprop", {}, options).samples.at(0).missing.at("n"),
      HasSubstr("has changed"));
}

TEST_F(Names, AnInlinedFunctionIsHitAtEachCopyWithItsOwnFrame) {
  const Trace trace =
      Stat({Program("clones") + ":twice_inlined", "--by", "stack"}, {Program("clones")});
  ASSERT_EQ(trace.rows.size(), 2);
  for (const JsonRecord& row : trace.rows) {
    EXPECT_EQ(row.count, 50);
    EXPECT_THAT(row.FunctionsUpTo("main"),
                ElementsAre("twice_inlined", AnyOf("one_site", "other_site"), "main"));
  }
  EXPECT_THAT(RunClient({"probe", Program("clones") + ":twice_inlined", "-r"}).err,
              HasSubstr("inlined everywhere"));
  EXPECT_THAT(ProbeProgram("inlined_clang", "inner").samples.at(0).FunctionsUpTo("outer"),
              ElementsAre("inner", "middle", "outer"));
}

TEST_F(Names, ALineIsHitEachTimeThatItRuns) {
  for (const std::string& line : {LineOf("clones.c", "the line in the loop"),
                                  "programs/" + LineOf("clones.c", "the inlined line")}) {
    const Trace trace = ProbeProgram("clones", line);
    ASSERT_EQ(trace.samples.size(), 100) << line;
    EXPECT_EQ(trace.samples[0].probe, Program("clones") + ":" + line);
    EXPECT_THAT(line, HasSubstr(fmt::format(":{}", trace.samples[0].stack.at(0).line)));
  }
  EXPECT_THAT(
      ProbeProgram("clones", LineOf("clones.c", "the line in the loop", -1), {}, {"-n", "1"}).err,
      HasSubstr("has no code, so the probe is on"));
  EXPECT_THAT(RunClient({"probe", Program("clones") + ":clone.c:10"}).err,
              HasSubstr("Did you mean \"clones.c\""));
  EXPECT_THAT(RunClient({"probe", Program("clones_plain") + ":clones.c:10"}).err,
              HasSubstr("no debug info"));
}

TEST_F(Names, AnOffsetMustBeginAnInstruction) {
  // The landing pad is four bytes long.
  const Trace trace = ProbeProgram("sites", "begins_with_pad+0x4");
  ASSERT_EQ(trace.samples.size(), 10);
  EXPECT_EQ(trace.samples[0].stack.at(0).offset, 4);
  EXPECT_TRUE(trace.samples[0].stack_complete);
  const std::string inside = fmt::format("{:#x}", trace.samples[0].stack[0].address - 2);
  for (const auto& [where, message] :
       {std::pair<std::string, std::string>("begins_with_pad+2", "inside the instruction"),
        {inside, "inside the instruction"},
        {"begins_with_pad+4000", "ends at"},
        {"0x7000000", "no code"}}) {
    const Outcome outcome =
        RunClient({"probe", Program("sites") + ":" + where, "--", Program("sites")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Names, OperatorsAreListedAndProbed) {
  const std::string listed = RunClient({"list", "libstdc++:operator new*"}).out;
  EXPECT_THAT(listed, HasSubstr("libstdc++:operator new[](unsigned long)\n"));
  Words specs;
  for (const std::string_view line : Split(listed, '\n')) specs.emplace_back(line);
  const Trace by_glob = Stat({"libstdc++:operator new*"}, {Program("values")});
  EXPECT_GT(by_glob.HitsByFunction().at("operator new(unsigned long)"), 0);
  EXPECT_EQ(Stat(specs, {Program("values")}).HitsByFunction(), by_glob.HitsByFunction());
}

TEST_F(Names, ExplainShowsEachSiteAndRunsNothing) {
  const Outcome outcome =
      RunClient({"explain", Program("calls") + ":jumps_by_p*",
                 Program("sites") + ":begins_with_[pl]*", "--", Program("calls")});
  for (const char* part :
       {"1 tail jump followed from the start", "1 indirect jump",
        kIsArm64 ? "instruction  adr" : "instruction  push",
        kIsArm64 ? "moved by 4 bytes from bti c" : "moved by 4 bytes from endbr64",
        "file offset 0x", " a hit", "begins_with_lock"}) {
    EXPECT_THAT(outcome.out, HasSubstr(part));
  }
  EXPECT_THAT(outcome.out, Not(HasSubstr("result")));
}

// Without uprobe_multi each probe takes a tenth of a second to remove, so there are only a few.
class Everything : public Names, public ::testing::WithParamInterface<const char*> {
 protected:
  Words Options() const { return GetParam() == std::string("calls") ? Words{"-r"} : Words{}; }
};
INSTANTIATE_TEST_SUITE_P(, Everything, ::testing::Values("hits", "calls"),
                         [](const auto& kind) { return kind.param; });

TEST_P(Everything, OfLibcAndLibstdcxxAtOnceChangesNoProgram) {
  const bool all = UsesUprobeMulti();
  const Words specs =
      all ? Words{"libc:*", "libstdc++:*", "libgcc_s:*"}
          : Words{"libc:mem[cs][pe][yt]", "libc:swapcontext", "libstdc++:__cxa_throw"};
  const std::string script =
      "$0 catch 3; $0 leap; $0 fiber; $1; ls -l /usr/lib/postgresql | sort -r; perl -e 'eval { die "
      "3 }; print $@'; echo 'select hex(42)' | sqlite3; exit 7";
  const Words command{"sh", "-c", all ? script : "$0 catch 3; $0 fiber; exit 7", Program("calls"),
                      Program("values")};
  const Outcome untraced = RunCommand(command);
  const Outcome traced =
      RunClient(Words{"stat", "--follow", "--format", "json", "-o", Path("out")} + specs +
                Options() + Words{"--"} + command);
  EXPECT_EQ(traced.status, 7) << traced.err;
  EXPECT_EQ(traced.out, untraced.out);
  const Trace trace = ParseTrace({0, ReadWhole(Path("out"))});
  EXPECT_GT(trace.rows.size(), all ? 300 : 2);
  EXPECT_EQ(trace.HitsByFunction().at("__cxa_throw"), 1);
  EXPECT_EQ(trace.HitsByFunction().at("swapcontext"), 3);
}

TEST_P(Everything, OfSqliteCountsEachCallOnce) {
  const Words command{Program("sql_shell"), "select 1; select 2; select 3"};
  const Trace trace =
      Stat(Words{UsesUprobeMulti() ? "libsqlite3:sqlite3*" : "libsqlite3:sqlite3_open*",
                 "libsqlite3:sqlite3_step"} +
               Options(),
           command);
  EXPECT_THAT(trace.err, HasSubstr("1\n2\n3\n"));
  EXPECT_EQ(trace.HitsByFunction().at("sqlite3_open_v2"), 1);
  EXPECT_EQ(trace.HitsByFunction().at("sqlite3_step"),
            Stat({"libsqlite3:sqlite3_step"}, command).summary.at("hits"));
}

}  // namespace
}  // namespace pmud::test
