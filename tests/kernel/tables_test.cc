// Output that fits: the table of stat, notices, and CSV.
#include <regex>

#include "tests/kernel/app_fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsSupersetOf;

// The first percentage in the line that has `name`.
double ShareIn(const std::string& table, const std::string& name) {
  std::smatch match;
  if (!std::regex_search(table, match, std::regex(R"(([\d.]+)%.*)" + name))) return -1;
  return std::stod(match[1]);
}

using Tables = AppTest;

TEST_F(Tables, HaveNoTimeOffTheCpuIfNoCallReturned) {
  EXPECT_THAT(Type("stat libc:_exit -r -e task-clock -- ./app").out,
              ContainsRegex("off-cpu.*\n *1 [-? ]* libc:_exit "));
}

TEST_F(Tables, OfTopHaveThePresentRateOfARowThatWasLeftOutBefore) {
  Puppet puppet;
  Tracer top(Client({"top", "puppet:[fg]", "-p", puppet.pid_text(), "--top", "1", "-i", "100ms"}));
  puppet.Do("f 20000");
  puppet.Do("g 19999");
  top.AwaitOut("39,999 samples");
  puppet.Do("g 2");
  const std::string table = top.AwaitOut("puppet:g");
  // Two hits in a tenth of a second are 20 a second, where all of them would be 200,000.
  EXPECT_THAT(table, ContainsRegex("20,001 +([0-9],)?[0-9]+ "));
}

TEST_F(Tables, HaveSharesOfWhatTheyAreSortedBy) {
  const std::string counts = Type("stat slow quick -- ./app").out;
  EXPECT_EQ(ShareIn(counts, "slow"), 4.8);

  Type("record slow quick -r -o times.pmud -- ./app");
  const Trace rows = TypeJson("replay", "times.pmud --by function");
  const double first = rows.rows.at(0).numbers.at("duration_ns.total");
  const double second = rows.rows.at(1).numbers.at("duration_ns.total");
  EXPECT_NEAR(ShareIn(Type("replay times.pmud --format stat").out, rows.rows[0].function),
              100 * first / (first + second), 0.051);

  const std::string sums = Type("stat flush -a bytes --by bytes --sum bytes -- ./app").out;
  EXPECT_EQ(ShareIn(sums, "8192"), 66.7);
  const std::string signs = Type("stat note -a number --by number --sum number -- ./app").out;
  EXPECT_THAT(signs, Not(HasSubstr("%")));
}

TEST_F(Tables, ByTidHaveARowForEachThreadWithEitherEngine) {
  for (const std::string options : {"", "-r", "--fast", "--fast -r", "-r --by comm,pid"}) {
    const Trace trace = TypeJson("stat", "work --by tid " + options + " -- ./app");
    ASSERT_EQ(trace.rows.size(), 2) << options;
    EXPECT_THAT((std::vector{trace.rows[0].count, trace.rows[1].count}),
                UnorderedElementsAre(7, 11));
    EXPECT_NE(trace.rows[0].args.at("tid"), trace.rows[1].args.at("tid"));
  }
}

TEST_F(Tables, ByTidNameTheThreadsOfTheSamples) {
  for (const char* engine : {"uprobe", "patch"}) {
    const auto app = StartApp();
    Tracer tracer(JsonClient({"stat", "quick", "--by", "tid", "--engine", engine, "-p", "app"}));
    app->Do("");
    const Trace trace = tracer.Stop();
    EXPECT_EQ(trace.rows.at(0).args.at("tid"), app->pid_text());
    EXPECT_EQ(trace.rows.at(0).count, 20);
  }
  Type("record work -o work.pmud -- ./app");
  std::map<std::string, uint64_t> of_samples;
  for (const JsonRecord& sample : TypeJson("replay", "work.pmud").samples)
    ++of_samples[std::to_string(sample.tid)];
  std::map<std::string, uint64_t> of_rows;
  for (const JsonRecord& row : TypeJson("replay", "work.pmud --by tid").rows)
    of_rows[row.args.at("tid")] = row.count;
  EXPECT_EQ(of_rows, of_samples);
}

TEST_F(Tables, ByTidHoldForADetachedSessionAndYieldToAValueOfThatName) {
  const std::string id = Type("stat work --by tid --top 1 --detach -- ./app").out;
  EXPECT_THAT(Type("attach " + id).out,
              ContainsRegex("tid +function\n +11 .*and 1 row, with 7 hits"));
  EXPECT_EQ(TypeJson("stat", "work -a tid=n --by tid -- ./app").rows.size(), 11);
}

TEST_F(Tables, WithTopKeepTheLargestRowsAndSayWhatIsLeftOut) {
  const std::string text = Type("stat quick work flush slow --top 2 -- ./app").out;
  EXPECT_EQ(ShareIn(text, "quick"), 48.8);
  EXPECT_THAT(text, ContainsRegex("app:work\n\\.\\.\\. and 2 rows, with 3 hits\n\n41 hits"));
  const Outcome json = Type("stat quick work flush slow --top 2 --format json -- ./app");
  EXPECT_EQ(CountOf(json.out, R"("type":"stat")"), 2);
  EXPECT_THAT(json.err, HasSubstr("--top left out 2 rows, with 3 hits."));
}

TEST_F(Tables, HaveShortNamesAndOnATerminalAMarkedCut) {
  const std::string program = CopyIn(Path("app"), "a_program_with_a_very_long_name_of_its_own");
  const Outcome outcome = Type(fmt::format("stat {0}:quick {0}:work -- {0}", program));
  EXPECT_THAT(outcome.out, ContainsRegex("%  quick\n.*%  work\n"));

  const std::string command = fmt::format("stty cols 50; pmuclient stat {0}:quick -- {0}", program);
  const Outcome narrow = RunCommand(Typed(fmt::format("script -qec '{}' /dev/null", command)));
  EXPECT_THAT(narrow.out, ContainsRegex("%  a_program_with_[a-z_]*\\.\\.\\.[a-z_]*_own:quick"));
}

using Notices = AppTest;

TEST_F(Notices, OfOverheadNameEachFunctionBrieflyAndComeOnce) {
  const std::string program = CopyIn(Path("app"), "a_program_with_a_very_long_name_of_its_own");
  const std::string words = fmt::format("record {0}:quick {0}:work {0}:note -r -o", program);
  // A busy machine can make calls take longer than the probes do, and then there is no warning.
  ASSERT_TRUE(Eventually([&] {
    return CountOf(Type(fmt::format("{} one.pmud -- {}", words, program)).err, "own overhead") > 0;
  }));
  const std::string err = Type("diff one.pmud one.pmud").err;
  EXPECT_EQ(CountOf(err, "own overhead"), 1);
  EXPECT_THAT(err, Not(HasSubstr("long_name")));
  EXPECT_LE(err.size(), 160);
}

TEST_F(Notices, OfTheMissingPmuComeOnlyWhereCountersAreShown) {
  const Trace trace = TypeJson("probe", "slow -- ./app");
  if (trace.samples.at(0).counters.contains("cycles")) GTEST_SKIP() << "this machine has a PMU";
  EXPECT_THAT(trace.err, HasSubstr("pmuclient: no PMU: counting task-clock and page-faults.\n"));
  for (const char* words :
       {"probe slow --format perf -- ./app", "probe slow --format folded -- ./app",
        "stat slow -- ./app", "probe slow -e page-faults -- ./app",
        "record slow -o slow.pmud -- ./app", "replay slow.pmud --format perf"}) {
    const Outcome outcome = Type(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("PMU"))) << words;
  }
  EXPECT_EQ(CountOf(Type("replay slow.pmud").err, "no PMU"), 1);
}

using Cells = std::map<std::string, std::string>;

// Reads RFC 4180. It throws unless every line has as many cells as there are headings.
std::vector<Cells> ParseCsv(const std::string& text) {
  const std::regex cell(R"re((?:"((?:[^"]|"")*)"|([^",\n]*))([,\n]))re");
  std::vector<Words> lines(1);
  std::smatch match;
  for (auto at = text.begin(); at != text.end(); at = match.suffix().first) {
    if (!std::regex_search(at, text.end(), match, cell, std::regex_constants::match_continuous))
      throw std::runtime_error("this is not CSV: " + text);
    lines.back().push_back(
        std::regex_replace(match.str(1) + match.str(2), std::regex("\"\""), "\""));
    if (match[3] == "\n") lines.emplace_back();
  }
  std::vector<Cells> rows;
  for (size_t line = 1; line + 1 < lines.size(); ++line) {
    Cells& cells = rows.emplace_back();
    for (size_t i = 0; i < lines[line].size(); ++i) cells[lines[0].at(i)] = lines[line][i];
    if (cells.size() != lines[0].size()) throw std::runtime_error("a line lacks cells: " + text);
  }
  return rows;
}

Words ColumnOf(const std::vector<Cells>& rows, const std::string& heading) {
  Words cells;
  for (const Cells& row : rows) cells.push_back(row.at(heading));
  return cells;
}

using Csv = AppTest;

TEST_F(Csv, KeepsTextsAsTextAndNumbersAsNumbers) {
  const Words texts{"'=1+1", "'+1",        "'-5",      "'@SUM(A1)", "' =2",
                    "''x",   "a,b\"c\n=d", "\\x1b[2J", "",          "plain"};
  const Outcome live = Type("probe note -a text -a number --format csv -- ./app");
  const std::vector<Cells> samples = ParseCsv(live.out);
  EXPECT_EQ(ColumnOf(samples, "text"), texts);
  EXPECT_EQ(samples.at(0).at("number"), "-5");
  EXPECT_THAT(live.err, HasSubstr("10 hits, 10 samples, 0 lost"));

  const std::vector<Cells> rows =
      ParseCsv(Type("stat note --args --by text --sum number --format csv -- ./app").out);
  EXPECT_THAT(ColumnOf(rows, "text"), testing::UnorderedElementsAreArray(texts));
  EXPECT_EQ(rows.at(9).at("sum"), "-5");
}

TEST_F(Csv, AndJsonKeepAKeyThatWasCutApartFromAWholeOne) {
  const std::string options = "note -a text --by text --max-bytes 2 ";
  const Words texts =
      ColumnOf(ParseCsv(Type("stat " + options + "--format csv -- ./app").out), "text");
  EXPECT_THAT(texts, IsSupersetOf({"pl...(cut)", "'+1"}));
  const std::string json = Type("stat " + options + "--format json -- ./app").out;
  EXPECT_THAT(json, HasSubstr(R"("key":{"text":"pl"},"cut":["text"],)"));
  EXPECT_THAT(json, HasSubstr(R"("key":{"text":"+1"},"count")"));
}

TEST_F(Csv, HasAVariantInOneCell) {
  const std::string program = Program("rust_values");
  Type(fmt::format("record {0}:rust_values::find -a limit -o find.pmud -- {0}", program));
  EXPECT_THAT(ColumnOf(ParseCsv(Type("replay find.pmud --by limit --format csv").out), "limit"),
              testing::Contains(R"({"Some":700})"));
  const Outcome changes = Type("diff find.pmud find.pmud --by limit --format csv");
  EXPECT_THAT(ColumnOf(ParseCsv(changes.out), "limit"), testing::Contains("Some(700)"));
}

TEST_F(Csv, KeepsNamesAsText) {
  CopyIn(Path("app"), "=app");
  Shell("objcopy --redefine-sym slow=@slow --strip-debug =app");
  Type("record =app:@slow -a pid=7 -o names.pmud -- ./=app");
  const Cells sample = ParseCsv(Type("replay names.pmud --format csv").out).at(0);
  EXPECT_THAT(sample, IsSupersetOf({Pair("comm", "'=app"), Pair("probe", "'=app:@slow"),
                                    Pair("function", "'@slow"), Pair("args.pid", "7")}));
  EXPECT_THAT(sample.at("stack"), testing::StartsWith("'@slow < one_round < main"));
  const Cells change =
      ParseCsv(Type("diff names.pmud names.pmud --by comm --format csv").out).at(0);
  EXPECT_THAT(change, IsSupersetOf({Pair("comm", "'=app"), Pair("measure", "calls"),
                                    Pair("before", "1"), Pair("change", "0")}));
}

TEST_F(Csv, HasTheFiguresOfJson) {
  Type("record flush pick -r --args -e page-faults -o calls.pmud -- ./app");
  const Trace calls = TypeJson("replay", "calls.pmud");
  const std::vector<Cells> samples = ParseCsv(Type("replay calls.pmud --format csv -t").out);
  ASSERT_EQ(samples.size(), 5);
  for (size_t i = 0; i < samples.size(); ++i) {
    const JsonRecord& call = calls.samples.at(i);
    EXPECT_EQ(samples[i].at("time_ns"), std::to_string(call.time_ns));
    EXPECT_EQ(samples[i].at("retval"), call.retval);
    EXPECT_EQ(std::stod(samples[i].at("duration_ns")), call.numbers.at("duration_ns"));
    EXPECT_EQ(samples[i].at("bytes"), call.function == "flush" ? call.args.at("bytes") : "");
    EXPECT_THAT(samples[i].at("time_of_day"), ContainsRegex("^20..-..-..T"));
  }

  const Trace totals = TypeJson("replay", "calls.pmud -i 1h");
  const std::vector<Cells> rows = ParseCsv(Type("replay calls.pmud -i 1h --format csv").out);
  ASSERT_EQ(rows.size(), 2);
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto& numbers = totals.rows.at(i).numbers;
    for (const std::string key : {"count", "from_ns", "to_ns"})
      EXPECT_EQ(std::stod(rows[i].at(key)), numbers.at(key));
    for (const std::string key : {"total", "min", "p50", "p99", "max"})
      EXPECT_EQ(std::stod(rows[i].at(key + "_ns")), numbers.at("duration_ns." + key));
  }
  EXPECT_THAT(Type("replay calls.pmud --format csv --if 0").out,
              ContainsRegex("^time_ns,[^\n]*\n$"));
}

}  // namespace
}  // namespace pmud::test
