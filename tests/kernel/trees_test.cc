// --format tree puts each call beneath the one that made it, however calls nest and end.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <regex>
#include <set>
#include <sstream>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::IsEmpty;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAreArray;

struct TreeRow {
  // The functions from the top of the tree down to this row's.
  Words path;
  uint64_t count = 0;
  std::string total;
  std::string own;
  std::string endings;
};

std::vector<TreeRow> ParseTree(const std::string& text) {
  static const std::regex form(R"( *([0-9,]+) +(\S+) +(\S+)  ( *)(?:\[(\d+)\] )?(\S+)(?:  (.*))?)");
  std::vector<TreeRow> rows;
  Words path;
  std::istringstream lines(text);
  std::string line;
  std::getline(lines, line);  // the titles
  while (std::getline(lines, line)) {
    std::smatch parts;
    if (!std::regex_match(line, parts, form)) throw std::runtime_error("not a row: " + line);
    path.resize(parts[5].matched ? std::stoul(parts[5]) - 1 : parts[4].length() / 2);
    path.push_back(parts[6]);
    std::string count = parts[1];
    std::erase(count, ',');
    rows.push_back({path, std::stoull(count), parts[2], parts[3], parts[7]});
  }
  return rows;
}

// Each row as "outer/inner COUNT", and how the calls ended if not all returned.
Words Paths(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Words paths;
  for (const TreeRow& row : ParseTree(outcome.out)) {
    paths.push_back(fmt::format("{} {}", fmt::join(row.path, "/"), row.count));
    if (!row.endings.empty()) paths.back() += ' ' + row.endings;
  }
  return paths;
}

double Milliseconds(const std::string& text) {
  const std::map<std::string, double> units{{"ns", 1e-6}, {"us", 1e-3}, {"ms", 1}, {"s", 1e3}};
  size_t digits = 0;
  const double number = std::stod(text, &digits);
  return number * units.at(text.substr(digits));
}

class Trees : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    program_ = OwnProgram("nesting");
  }

  Outcome TreeOf(const Words& job, const Words& options = {}, const std::string& where = "t_*") {
    return RunClient(Words{"probe", program_ + ':' + where, "--format", "tree"} + options +
                     Words{"--", program_} + job);
  }

  // A recording must give what a live trace does.
  void ExpectTree(const Words& job, const Words& expected, const Words& options = {}) {
    EXPECT_THAT(Paths(TreeOf(job, options)), UnorderedElementsAreArray(expected));
    RunClient(Words{"record", program_ + ":t_*", "-r", "-o", Path("calls")} + options +
              Words{"--", program_} + job);
    EXPECT_THAT(Paths(RunClient({"replay", Path("calls"), "--format", "tree"})),
                UnorderedElementsAreArray(expected));
  }

  std::string program_;
};

TEST_F(Trees, HaveCountsAndTimesWithTheLargestFirst) {
  const Outcome outcome = TreeOf({"plain"});
  const Words expected{"t_plain 1",
                       "t_plain/t_large 2",
                       "t_plain/t_large/t_nap 2",
                       "t_plain/t_large/t_leaf 8",
                       "t_plain/t_small 5",
                       "t_plain/t_small/t_leaf 5",
                       "t_plain/t_leaf 1",
                       "t_leaf 1"};
  ASSERT_THAT(Paths(outcome), UnorderedElementsAreArray(expected));
  EXPECT_THAT(outcome.err, Not(HasSubstr("lacks")));

  // Each row's total is its own time and its children's totals, which are in descending order.
  const std::vector<TreeRow> rows = ParseTree(outcome.out);
  for (const TreeRow& row : rows) {
    std::vector<double> children;
    double sum = Milliseconds(row.own);
    for (const TreeRow& child : rows) {
      if (Words(child.path.begin(), child.path.end() - 1) != row.path) continue;
      children.push_back(Milliseconds(child.total));
      sum += children.back();
    }
    EXPECT_NEAR(Milliseconds(row.total), sum, sum * 0.02) << outcome.out;
    EXPECT_TRUE(std::ranges::is_sorted(children, std::greater())) << outcome.out;
    if (row.path.back() == "t_nap") {
      EXPECT_GE(Milliseconds(row.own), 40);
    } else if (row.path.back() == "t_large") {
      EXPECT_GE(Milliseconds(row.own), 20);
    }
  }
  ExpectTree({"plain"}, expected, {"--max-stack", "0"});
  const Outcome by_stat =
      RunClient({"stat", program_ + ":t_*", "--format", "tree", "--", program_, "plain"});
  EXPECT_THAT(Paths(by_stat), UnorderedElementsAreArray(expected));
}

TEST_F(Trees, ARecursionHasARowForEachLevelEvenBeyondTheStacks) {
  ExpectTree({"recurse", "2"}, {"t_recurse 1", "t_recurse/t_leaf 1", "t_recurse/t_recurse 1",
                                "t_recurse/t_recurse/t_leaf 1", "t_leaf 1"});
  const std::vector<TreeRow> rows = ParseTree(TreeOf({"recurse", "1500"}, {}, "t_recurse").out);
  ASSERT_EQ(rows.size(), 1500);
  EXPECT_EQ(rows.back().path.size(), 1500);
}

TEST_F(Trees, ATailCallIsBeneathTheFunctionThatJumped) {
  const Words expected{"t_jumps 1",
                       "t_jumps/t_first 2",
                       "t_jumps/t_first/t_middle 2",
                       "t_jumps/t_first/t_middle/t_last 2",
                       "t_jumps/t_first/t_middle/t_last/t_leaf 2",
                       "t_jumps/t_other 1",
                       "t_jumps/t_other/t_middle 1",
                       "t_jumps/t_other/t_middle/t_last 1",
                       "t_jumps/t_other/t_middle/t_last/t_leaf 1",
                       "t_jumps/t_middle 1",
                       "t_jumps/t_middle/t_last 1",
                       "t_jumps/t_middle/t_last/t_leaf 1",
                       "t_leaf 1"};
  ExpectTree({"jumps"}, expected);
  ExpectTree({"jumps"}, expected, {"--max-stack", "0"});
}

TEST_F(Trees, AnUnwoundCallHasWhatItCalledAndNothingThatCameAfter) {
  for (const auto& [job, top] : {std::pair{"throw", "t_catches"}, {"longjmp", "t_sets_jump"}}) {
    const std::string outer = top;
    ExpectTree({job}, {outer + " 1", outer + "/t_passes_on 3 (3 unwound)",
                       outer + "/t_passes_on/t_fails 3 (3 unwound)",
                       outer + "/t_passes_on/t_fails/t_leaf 3", outer + "/t_leaf 3", "t_leaf 1"});
  }
  const Outcome blind = TreeOf({"throw"}, {"--max-stack", "0"});
  EXPECT_THAT(Paths(blind), Contains("t_catches/t_leaf 6"));
  EXPECT_THAT(blind.err, HasSubstr("6 calls had no known end and no whole stack"));
}

TEST_F(Trees, ACallInProgressAtTheEndHasItsAge) {
  ExpectTree({"exit"}, {"t_outer 1 (1 exit)", "t_outer/t_small 1", "t_outer/t_small/t_leaf 1",
                        "t_outer/t_exits 1 (1 exit)", "t_outer/t_exits/t_leaf 1"});

  Tracer tracer(Client({"probe", program_ + ":t_*", "--format", "tree", "-o", Path("tree"), "--",
                        program_, "wait"}));
  tracer.AwaitOut("waiting");
  tracer.Signal(SIGTERM);
  tracer.Finish();
  const std::vector<TreeRow> rows = ParseTree(ReadWhole(Path("tree")));
  const auto waiting = std::ranges::find(rows, Words{"t_outer", "t_waits"}, &TreeRow::path);
  ASSERT_NE(waiting, rows.end());
  EXPECT_THAT(waiting->total, StartsWith(">"));
  EXPECT_EQ(std::ranges::count(rows, Words{"t_outer", "t_waits", "t_leaf"}, &TreeRow::path), 1);
}

TEST_F(Trees, ThreadsAndFibersHaveTheirOwnCallers) {
  ExpectTree({"threads"},
             {"t_threads 1", "t_threads/t_leaf 3", "t_holds 1", "t_holds/t_leaf 2", "t_leaf 1"});
  ExpectTree({"fibers"}, {"t_fibers 1", "t_fibers/t_leaf 7", "t_reader 1", "t_reader/t_leaf 3",
                          "t_reader/t_yields 3", "t_writer 1", "t_writer/t_small 2",
                          "t_writer/t_small/t_leaf 2", "t_writer/t_yields 2", "t_leaf 1"});
  EXPECT_THAT(TreeOf({"fibers"}, {"--max-stack", "0"}).err, HasSubstr("as those of fibers do"));
}

TEST_F(Trees, GoroutinesHaveTheirOwnCallers) {
  const std::string go = Program("nesting_go");
  for (const char* frames : {"127", "0"}) {
    const Outcome outcome =
        RunClient({"probe", go + ":main.t*", "--format", "tree", "--max-stack", frames, "--", go});
    EXPECT_THAT(Paths(outcome),
                UnorderedElementsAre("main.tInside 20", "main.tInside/main.tLeaf 40",
                                     "main.tOutside 40", "main.tOutside/main.tLeaf 40"));
  }
}

TEST_F(Trees, SayWhichCallsTheyLackAndInventNoParent) {
  const Outcome sampled = TreeOf({"many", "1000"}, {"--sample", "1/4"});
  EXPECT_THAT(sampled.err, HasSubstr("lacks some calls: all but 1 in 4, by --sample"));
  const std::set<Words> possible{{"t_many"},
                                 {"t_many", "t_small"},
                                 {"t_many", "t_leaf"},
                                 {"t_many", "t_small", "t_leaf"},
                                 {"t_small"},
                                 {"t_small", "t_leaf"},
                                 {"t_leaf"}};
  const std::vector<TreeRow> rows = ParseTree(sampled.out);
  EXPECT_GE(rows.size(), 3);
  for (const TreeRow& row : rows) EXPECT_THAT(possible, Contains(row.path));

  const Outcome slow = TreeOf({"plain"}, {"--slower-than", "19ms"});
  EXPECT_THAT(Paths(slow), Contains("t_plain/t_large/t_nap 2"));
  EXPECT_THAT(slow.err, HasSubstr("those that were filtered out"));
}

TEST_F(Trees, ComeFromADetachedSessionAndAreRefusedWhereThereAreNoCalls) {
  Puppet program({OwnProgram("viewed"), "wait"});
  const Words probes{"viewed:left", "viewed:work", "-p", program.pid_text(), "--detach"};
  std::string session = RunClient(Words{"stat", "--format", "tree"} + probes).out;
  program.Do("");
  session.pop_back();
  EXPECT_THAT(Paths(RunClient({"stop", session})),
              UnorderedElementsAre("left 1", "left/work 4", "work 2"));

  RunClient({"record", program_ + ":t_leaf", "-o", Path("hits"), "--", program_});
  const Outcome refused = RunClient({"replay", Path("hits"), "--format", "tree"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("Record it with -r"));
}

// uftrace's `replay -f none` has a line for each call, which is indented by its depth.
std::vector<Words> PathsOfUftrace(const std::string& replay) {
  std::vector<Words> calls;
  Words path;
  std::istringstream lines(replay);
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find_first_not_of(' ');
    const size_t end = line.find('(');
    if (end == std::string::npos) continue;
    path.resize(start / 2);
    path.push_back(line.substr(start, end - start));
    calls.push_back(path);
  }
  return calls;
}

// The two tools name the compiler's copies and parts of a function differently.
std::set<std::string> FunctionsInOnePiece(const std::vector<Words>& calls, const std::string& nm) {
  std::set<std::string> functions;
  for (const Words& path : calls) functions.insert(path.back());
  std::erase_if(functions, [&](const std::string& name) {
    return name.find('.') != std::string::npos || nm.find(' ' + name + '.') != std::string::npos;
  });
  return functions;
}

// To uftrace such a jump is a new call, and to pmud it is a loop.
std::set<std::string> FunctionsThatJumpToTheirEntry(const std::string& disassembly) {
  std::set<std::string> functions;
  std::string label = "none";
  std::istringstream lines(disassembly);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with(">:")) label = line.substr(line.find('<'), line.size() - line.find('<') - 1);
    if (line.ends_with(label) && line.find("\tj") != std::string::npos)
      functions.insert(label.substr(1, label.size() - 2));
  }
  return functions;
}

TEST_F(Trees, OfSqliteHaveTheCountsThatUftraceHas) {
  if (kIsArm64) GTEST_SKIP() << "the arm64 guest has no uftrace";
  if (!UsesUprobeMulti()) GTEST_SKIP() << "its probes would take many minutes to remove";
  const Words command{
      Path("queries"),
      "create table t(a, b); with recursive n(i) as (select 1 union all select i + "
      "1 from n where i < 300) insert into t select i, i * i % 97 from n; create "
      "index x on t(b); select sum(b) from t where b in (select a from t limit 40)"};
  Shell(fmt::format("cc -O2 {} -l:libsqlite3.a -lm -o queries",
                    SourceFile("tests/programs/queries.c")));
  const Words data{"-d", Path("uftrace.data")};
  RunCommand(Words{"uftrace", "record", "-P", ".", "--no-libcall", "--no-event"} + data + command);
  const std::vector<Words> calls =
      PathsOfUftrace(RunCommand(Words{"uftrace", "replay", "-f", "none"} + data).out);

  // Neither tool can probe every function, so this compares those that both can.
  std::set<std::string> functions = FunctionsInOnePiece(calls, RunCommand({"nm", command[0]}).out);
  const std::set<std::string> looping =
      FunctionsThatJumpToTheirEntry(RunCommand({"objdump", "-d", command[0]}).out);
  const std::string listed = RunClient({"list", command[0]}).out;
  std::erase_if(functions, [&](const std::string& name) {
    return looping.contains(name) || listed.find(':' + name + '\n') == std::string::npos;
  });
  ASSERT_GT(functions.size(), 400);
  const auto add = [&](std::map<Words, uint64_t>& counts, Words path, uint64_t count) {
    if (!functions.contains(path.back())) return;
    std::erase_if(path, [&](const std::string& name) { return !functions.contains(name); });
    counts[path] += count;
  };
  std::map<Words, uint64_t> expected;
  for (const Words& path : calls) add(expected, path, 1);
  ASSERT_GT(expected.size(), 2000);

  const Outcome outcome =
      RunClient(Words{"probe", command[0] + ":*", "--format", "tree", "--"} + command);
  std::map<Words, uint64_t> found;
  for (const TreeRow& row : ParseTree(outcome.out)) add(found, row.path, row.count);
  std::vector<std::pair<Words, uint64_t>> differences;
  std::ranges::set_symmetric_difference(found, expected, std::back_inserter(differences));
  EXPECT_THAT(differences, IsEmpty()) << outcome.err;
}

}  // namespace
}  // namespace pmud::test
