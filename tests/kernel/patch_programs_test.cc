// Real programs run unchanged with all of their libraries patched, and both engines see the same.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

struct Workload {
  std::string name;
  // For sh. $0 is the folder of the test programs.
  std::string script;
  // What it must print, which shows that it did its work.
  std::string output;
};

class AllPatched : public PatchTest, public ::testing::WithParamInterface<Workload> {};

TEST_P(AllPatched, LibcAndLibstdcxxChangeNoOutput) {
  for (const char* name : {"calls", "hazards", "interrupted"}) OwnProgram(name);
  const Words command{"sh", "-ec", "cd " + Path("") + "; " + GetParam().script, OwnProgram("")};
  ASSERT_THAT(RunCommand(command).out, HasSubstr(GetParam().output));
  const Trace trace =
      TraceUnchanged({"stat", "-r", "--follow", "libc:*", "libstdc++:*", "libgcc_s:*"}, command);
  EXPECT_EQ(trace.status, 0);
  EXPECT_GT(trace.summary.at("engines/patch/hits"), trace.summary.at("hits") * 9 / 10);
  EXPECT_THAT(trace.err, Not(HasSubstr("hits are missing")));
}

INSTANTIATE_TEST_SUITE_P(
    , AllPatched,
    ::testing::Values(
        Workload{"unwinding",
                 "$0/calls catch 30; $0/calls leap; $0/calls fiber; $0/interrupted throw",
                 "result 42\ncaught"},
        Workload{"signals_and_children",
                 "printf 'signals 500\\nsignals-on-stack 500\\nleap-from-handlers\\nsignals 100\\n"
                 "fork\\nvfork\\nthread\\nbare-threads 9\\n' | $0/hazards | wc -l",
                 "9\n"},
        Workload{"seccomp", "printf 'filter\\ncall 7\\nfork\\n' | $0/hazards", "7\n7\n"},
        Workload{"bash",
                 R"(bash -c 'f() { (( $1 < 2 )) && echo $1 || echo $(( $(f $(($1 - 1))) + $1 )); }
                    trap "echo caught" USR1; kill -USR1 $$; f 9 | sort; exec printf %q "a b"')",
                 "caught\n45\n"},
        Workload{"sqlite3",
                 "sqlite3 -init /dev/null :memory: 'select sum(value), hex(42) from "
                 "generate_series(1, 20000)'",
                 "200010000|3432"},
        Workload{"python",
                 "/usr/bin/python3 -B -m unittest test.test_json.test_decode test.test_struct "
                 "test.test_thread test.test_pty test.test_ctypes test.test_zlib 2>&1 | tail -1",
                 "OK"},
        Workload{"compiler",
                 R"(echo '#include <vector>
                    int main() { return std::vector<int>(7).size() - 7; }' >a.cc
                    g++ -O2 a.cc -o gcc.out; clang++ -O2 a.cc -o clang.out
                    ./gcc.out; ./clang.out; cksum gcc.out clang.out)",
                 "clang.out"}),
    [](const auto& run) { return run.param.name; });

// Each call as its function and its ending, indented by the number of calls around it.
Words CallTree(const Trace& trace, const std::set<std::string>& left_out) {
  std::vector<JsonRecord> calls = trace.samples;
  std::erase_if(calls, [&](const JsonRecord& call) { return left_out.contains(call.function); });
  // Calls arrive as they end, so of two with the same times the later is the outer.
  std::ranges::reverse(calls);
  std::ranges::stable_sort(calls, {}, &JsonRecord::time_ns);
  Words lines;
  std::vector<uint64_t> ends_ns;
  for (const JsonRecord& call : calls) {
    const bool has_returned = call.ended == "return";
    const uint64_t end_ns =
        call.time_ns + (has_returned ? static_cast<uint64_t>(call.numbers.at("duration_ns")) : 0);
    // A tail call can be shorter than a tick of the clock, and then begins as its caller ends.
    const uint64_t over_by_ns = has_returned && end_ns == call.time_ns ? end_ns - 1 : call.time_ns;
    while (!ends_ns.empty() && ends_ns.back() <= over_by_ns) ends_ns.pop_back();
    lines.push_back(std::string(ends_ns.size(), ' ') + call.function + ' ' + call.ended);
    if (has_returned) ends_ns.push_back(end_ns);
  }
  return lines;
}

std::set<std::string> FunctionsWithTailCalls(const Trace& trace) {
  std::set<std::string> functions;
  for (const JsonRecord& call : trace.samples) {
    if (call.ended == "tail-call") functions.insert(call.function);
  }
  return functions;
}

using BothEngines = PatchTest;

TEST_F(BothEngines, GiveSqliteTheSameCountsEndingsAndNesting) {
  if (!UsesUprobeMulti() && std::getenv("PMUD_TEST_PATIENCE") == nullptr)
    GTEST_SKIP() << "its probes take minutes to remove, so it needs PMUD_TEST_PATIENCE=900";
  const Words arguments{"probe", "-r", "-e", "none", "--max-stack", "0", "libsqlite3:*"};
  const std::string query =
      "create table t as with s(n) as (select 1 union select n + 1 from s limit 50) select n from "
      "s;"
      "select count(*) from t a, t b where a.n % 7 = b.n";
  const Words command{Program("sql_shell"), query};
  const Trace patched = TraceUnchanged(arguments, command);
  const Trace uprobed = RunJson(arguments + Words{"--"} + command);
  ExpectAllPatched(patched);
  ASSERT_GT(patched.samples.size(), 2000);
  EXPECT_EQ(patched.HitsByFunction(), uprobed.HitsByFunction());

  // Uprobes follow a jump through a pointer only once a call has taken it. The calls until then end
  // early, so the trees are compared without the functions that have such calls.
  std::set<std::string> left_out = FunctionsWithTailCalls(patched);
  EXPECT_LT(left_out.size(), FunctionsWithTailCalls(uprobed).size());
  left_out.merge(FunctionsWithTailCalls(uprobed));
  EXPECT_LT(left_out.size(), uprobed.HitsByFunction().size() / 5);
  // As one text each, they get a diff if they differ.
  const auto text_of = [&](const Trace& trace) {
    return fmt::format("{}", fmt::join(CallTree(trace, left_out), "\n"));
  };
  EXPECT_EQ(text_of(patched), text_of(uprobed));
}

TEST_F(BothEngines, AreComparedByDiffOnlyWithANotice) {
  const std::string program = OwnProgram("hazards");
  for (const char* engine : {"patch", "uprobe"}) {
    const Words record{"record", "--engine", engine, "-r", program + ":f", "-o", Path(engine)};
    const Words command{"--follow", "--", "sh", "-c", "echo call 5 | $0", program};
    ASSERT_EQ(RunClient(record + command).status, 0);
  }
  const auto notices_of_diff = [this](const std::string& earlier) {
    return RunCommand({ClientPath(), "diff", Path(earlier), Path("patch")}).err;
  };
  EXPECT_THAT(notices_of_diff("uprobe"), HasSubstr("only one of the two used --fast"));
  EXPECT_THAT(notices_of_diff("patch"), Not(HasSubstr("only one of the two used --fast")));
}

}  // namespace
}  // namespace pmud::test
