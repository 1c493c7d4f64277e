// pmuclient leaks reports exactly the blocks that were allocated during the trace and not freed.
#include <filesystem>
#include <regex>

#include "tests/kernel/analysis_fixture.h"

namespace pmud::test {
namespace {

// Bytes and blocks.
using Amount = std::pair<uint64_t, uint64_t>;
using ByFunction = std::map<std::string, Amount>;

// The C library's own blocks are in no such function, and are left out.
ByFunction LeaksOf(const Report& report, const std::string& type = "leak") {
  ByFunction leaks;
  for (const Json& row : report.Rows(type)) {
    const std::string function =
        FunctionIn(row["stack"], "leak_") + FunctionIn(row["stack"], "keep_");
    // In a static program, a newer libgcc keeps the table that it makes at the first exception.
    if (function.empty() || !FunctionIn(row["stack"], "_Unwind_Find_FDE").empty()) continue;
    leaks[function].first += row["bytes"].get<uint64_t>();
    leaks[function].second += row["count"].get<uint64_t>();
  }
  return leaks;
}

Amount TotalOf(const Report& report) {
  Amount total;
  for (const Json& row : report.Rows("leak")) {
    total.first += row["bytes"].get<uint64_t>();
    total.second += row["count"].get<uint64_t>();
  }
  EXPECT_EQ(report.summary()["leaked"], (Json{{"bytes", total.first}, {"count", total.second}}));
  return total;
}

const ByFunction kEveryKind{{"leak_malloc", {300, 3}},
                            {"leak_calloc", {77, 1}},
                            {"leak_moved", {200000, 1}},
                            {"leak_shrunk", {500, 1}},
                            {"leak_realloc_of_null", {33, 1}},
                            {"leak_failed_realloc", {44, 1}},
                            {"leak_reallocarray", {60, 1}},
                            {"leak_aligned", {1408, 3}},
                            {"leak_strdup", {6, 1}}};
const ByFunction kEveryNew{{"leak_object", {40, 1}},
                           {"leak_array", {100, 1}},
                           {"leak_nothrow", {40, 1}},
                           {"leak_aligned", {256, 1}},
                           {"leak_vector", {1024, 2}}};

std::string SystemLibrary(const std::string& name) {
  return std::filesystem::path(kLibc).replace_filename(name);
}

class Leaks : public AnalysisTest {
 protected:
  Report Of(const Words& command, const Words& options = {}) const {
    return RunWhole("leaks", options + Words{"--"} + command);
  }

  Words Attach(const Child& target, const Words& options = {}) const {
    return JsonClient(With("leaks", Words{"-p", target.pid_text()} + options));
  }
};
INSTANTIATE_TEST_SUITE_P(, Leaks, BothEngines(), EngineName);

TEST_P(Leaks, OfEveryKindOfCallAreExact) {
  const Report report = Of({OwnProgram("leaky")});
  EXPECT_EQ(LeaksOf(report), kEveryKind);
  EXPECT_EQ(TotalOf(report), Amount(202428, 13));
  EXPECT_EQ(report.summary()["cut_stacks"], 0);
  const Json& largest = report.lines.front();
  EXPECT_EQ(largest["stack"][0]["function"], "realloc");
  EXPECT_EQ(largest["stack"][1]["function"], "leak_moved");
  EXPECT_EQ(largest["stack_complete"], true);
}

TEST_P(Leaks, AreFoundInAStaticProgramAndBehindItsOwnMalloc) {
  EXPECT_EQ(LeaksOf(Of({OwnProgram("leaky_static")})), kEveryKind);
  const Report own = Of({OwnProgram("leaky_own_malloc")});
  EXPECT_EQ(LeaksOf(own), kEveryKind);
  EXPECT_EQ(TotalOf(own), Amount(202428, 13));
}

TEST_P(Leaks, AreFoundWithMusl) {
  if (kIsArm64) GTEST_SKIP() << "the arm64 root has no musl";
  EXPECT_EQ(TotalOf(Of({OwnProgram("leaky_musl")})), Amount(202428, 13));
}

TEST_P(Leaks, AreFoundInAPreloadedAllocator) {
  if (kIsArm64) GTEST_SKIP() << "the arm64 root has no other allocator";
  for (const std::string library : {"libjemalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    SCOPED_TRACE(library);
    const Words preloaded{"env", "LD_PRELOAD=" + SystemLibrary(library)};
    const Report report = Of(preloaded + Words{OwnProgram("leaky")});
    EXPECT_EQ(LeaksOf(report), kEveryKind);
    EXPECT_THAT(report.lines.front()["stack"][0]["module"].get<std::string>(), HasSubstr(library));
    EXPECT_EQ(LeaksOf(Of(preloaded + Words{OwnProgram("leaky_new")})), kEveryNew);
  }
}

TEST_P(Leaks, OfCxxCountEachNewOnce) {
  for (const char* program : {"leaky_new", "leaky_new_static", "leaky_new_pool"})
    EXPECT_EQ(LeaksOf(Of({OwnProgram(program)})), kEveryNew) << program;
}

TEST_P(Leaks, AreNotMadeUpByFreesOnOtherThreads) {
  const Report report = Of({OwnProgram("leaky"), "threads", "10000"});
  EXPECT_EQ(LeaksOf(report), (ByFunction{{"leak_malloc", {300, 3}}}));
}

TEST_P(Leaks, CountOnceInTheProcessThatAllocatedThem) {
  const Words command{OwnProgram("leaky"), "fork"};
  EXPECT_EQ(LeaksOf(Of(command, {"--follow"})),
            (ByFunction{{"leak_malloc", {600, 6}}, {"leak_calloc", {77, 1}}}));
  EXPECT_EQ(TotalOf(Of(command)), Amount(377, 4));
}

TEST_P(Leaks, EndWithAnExec) {
  const Report report = Of({OwnProgram("leaky"), "exec"});
  EXPECT_EQ(LeaksOf(report), (ByFunction{{"leak_calloc", {77, 1}}}));
  // Where addresses are not random, as in the guests, the new program reuses one of them.
  const bool is_random = ReadWhole("/proc/sys/kernel/randomize_va_space") != "0\n";
  const std::string freed = is_random ? "300B in 3" : "(300B in 3|200B in 2)";
  EXPECT_THAT(report.err, testing::ContainsRegex("another program, which freed at least " + freed));
}

TEST_P(Leaks, AreFoundInAProgramThatAScriptRunsIfItIsNamed) {
  const Words command{"sh", "-c", "exec " + OwnProgram("leaky_static")};
  const Report unnamed = Of(command);
  EXPECT_EQ(TotalOf(unnamed), Amount(0, 0));
  EXPECT_THAT(unnamed.err, HasSubstr("--library"));
  EXPECT_EQ(LeaksOf(Of(command, {"--library", OwnProgram("leaky_static")})), kEveryKind);
}

TEST_P(Leaks, OfARunningProcessAreOnlyThoseOfTheTrace) {
  Puppet target({OwnProgram("leaky"), "obey"});
  target.Do("m");
  target.Do("h");
  Tracer tracer(Attach(target));
  for (const char* order : {"f", "c", "h", "f"}) target.Do(order);
  const Report report = Whole(tracer.Interrupt());
  EXPECT_EQ(LeaksOf(report), (ByFunction{{"leak_calloc", {77, 1}}}));
  EXPECT_EQ(TotalOf(report), Amount(77, 1));
}

TEST_P(Leaks, ThatAreYoungCanBeLeftOutAndReplaysAgree) {
  Puppet target({OwnProgram("leaky"), "obey"});
  Tracer tracer(Attach(target, {"--record", Path("run")}));
  for (const char* order : {"m", "w", "c"}) target.Do(order);
  const Report live = Whole(tracer.Interrupt());
  EXPECT_EQ(RunCommand(JsonClient({"replay", Path("run")})).out, live.out);

  ASSERT_EQ(live.Rows("leak").size(), 2);
  const uint64_t young_ns = live.lines[1]["oldest_ns"];
  EXPECT_GE(live.lines[0]["oldest_ns"], young_ns + 300'000'000);
  const std::string limit = fmt::format("{}ns", young_ns + 1);
  const Report old(RunCommand(JsonClient({"replay", Path("run"), "--older-than", limit})));
  EXPECT_EQ(LeaksOf(old), (ByFunction{{"leak_malloc", {300, 3}}}));
  EXPECT_EQ(old.summary()["too_young"], (Json{{"bytes", 77}, {"count", 1}}));
}

TEST_P(Leaks, AreNeverMadeUpByLostHits) {
  Puppet target({OwnProgram("leaky"), "obey", "20000"});
  Tracer tracer(Attach(target, {"--buffer", "64K"}));
  target.Do("h");
  WhileDaemonIsStopped(daemon(), [&] { target.Do("f"); });
  const Report report(tracer.Interrupt());
  ASSERT_GT(report.summary()["lost"], 0);
  EXPECT_EQ(report.summary()["exact"], false);
  EXPECT_EQ(TotalOf(report), Amount(0, 0));
  EXPECT_THAT(report.Rows("possible_leak"), Not(testing::IsEmpty()));
}

// Valgrind frees the C library's own memory at the exit unless it is told not to.
Amount InUseAtExit(const Words& command) {
  const Outcome outcome =
      RunCommand(Words{"valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no"} + command);
  std::smatch match;
  const std::string log = std::regex_replace(outcome.err, std::regex(","), "");
  if (!std::regex_search(log, match, std::regex(R"(in use at exit: (\d+) bytes in (\d+) blocks)")))
    throw std::runtime_error("valgrind says: " + outcome.err);
  return {std::stoull(match[1]), std::stoull(match[2])};
}

TEST_P(Leaks, AgreeWithValgrindOnRealPrograms) {
  if (kIsArm64) GTEST_SKIP() << "the arm64 root has no valgrind";
  const std::string query = "create table t(a); insert into t values (1), (2); select * from t";
  for (const Words& command : {Words{"sqlite3", "-init", "/dev/null", ":memory:", query},
                               Words{"sed", "-n", "s/[a-z]*:x/&&/p", "/etc/passwd"},
                               Words{"ls", "-l", SourceFile("docs")}}) {
    const Report report = Of(command);
    EXPECT_GT(report.summary()["hits"], 100);
    EXPECT_EQ(TotalOf(report), InUseAtExit(command)) << command.front();
  }
}

using LeakReports = KernelTest;

TEST_F(LeakReports, LeadWithThePlaceToLookAndComeAsProfiles) {
  const Outcome text = RunClient({"leaks", "--record", Path("run"), "--", OwnProgram("leaky")});
  EXPECT_THAT(text.out, testing::StartsWith(fmt::format(
                            "198KiB in 13 blocks not freed, 98.8% of it from leak_moved ({}).\n",
                            LineOf("leaky.c", "realloc(block, 200000)"))));
  EXPECT_THAT(text.out, HasSubstr("functions patched"));

  const auto replay = [&](const Words& options) {
    return RunClient(Words{"replay", Path("run")} + options);
  };
  EXPECT_EQ(replay({}).out, text.out);
  EXPECT_THAT(replay({"--format", "folded"}).out, HasSubstr(";leak_malloc;malloc 300\n"));
  EXPECT_THAT(replay({"--format", "folded", "--weight", "blocks"}).out,
              HasSubstr(";leak_malloc;malloc 3\n"));
  // A block that was selected is still freed by a call that was not.
  EXPECT_EQ(LeaksOf(Report(replay({"--format", "json", "--if", "size == 1000 || size == 77"}))),
            (ByFunction{{"leak_calloc", {77, 1}}}));

  for (const auto& [options, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{"--format", "perfetto"}, "is shown as text, json"},
           {{"--by", "pid"}, "no use for --by"},
           {{"-n", "3"}, "no use for -n"},
           {{"--format", "folded", "--weight", "time"}, "It has blocks and bytes"},
           {{Path("run")}, "by itself"}}) {
    const Outcome refused = replay(options);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
}

TEST_F(LeakReports, OfARecordingThatIsCutAnywhereMakeUpNothing) {
  Puppet target({OwnProgram("leaky"), "obey", "30000"});
  Tracer tracer(Client({"leaks", "-p", target.pid_text(), "--record", Path("run")}));
  for (const char* order : {"h", "f"}) target.Do(order);
  ASSERT_EQ(tracer.Interrupt().status, 0);
  const std::string whole = ReadWhole(Path("run"));
  for (const size_t eighths : {2, 4, 6, 7}) {
    const size_t at = whole.size() * eighths / 8;
    WriteWhole(Path("cut"), whole.substr(0, at));
    WriteWhole(Path("damaged"), std::string(whole).replace(at, 8, "damaged!"));
    for (const char* name : {"cut", "damaged"}) {
      const Report report(RunCommand(JsonClient({"replay", Path(name)})));
      EXPECT_EQ(report.status, 3);
      EXPECT_EQ(TotalOf(report), Amount(0, 0)) << name << " at " << at;
    }
  }
}

TEST_F(LeakReports, NeedATargetThatHasAnAllocator) {
  EXPECT_THAT(RunClient({"leaks"}).err, HasSubstr("a target is missing"));
  const Outcome go = RunClient({"leaks", "--", Program("calls_go")});
  EXPECT_EQ(go.status, 1);
  EXPECT_THAT(go.err, HasSubstr("none of the target's files has a symbol malloc"));
}

}  // namespace
}  // namespace pmud::test
