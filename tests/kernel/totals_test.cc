// What stat and top count in the kernel is what the samples would have added up to.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Totals : public KernelTest {
 protected:
  Trace Stat(const std::string& program, const std::string& where, const Words& options,
             const Words& arguments = {}) const {
    return RunJson(Words{"stat", Program(program) + ":" + where} + options +
                   Words{"--", Program(program)} + arguments);
  }

  static Words Rows(const Trace& trace) {
    Words rows;
    for (const JsonRecord& row : trace.rows)
      rows.push_back(fmt::format("{} {} {}", row.Call(), row.count, row.numbers.at("sum")));
    return rows;
  }
};

TEST_F(Totals, AreByAnyValueWithItsSum) {
  EXPECT_THAT(Rows(Stat("calls", "descend",
                        {"-a", "n=arg0:u64", "-a", "rest=arg0%3", "--by", "rest", "--sum", "n"},
                        {"descend", "299"})),
              ElementsAre("descend(2) 100 15050", "descend(1) 100 14950", "descend(0) 100 14850"));
  EXPECT_THAT(Rows(Stat("values", "Number",
                        {"--args", "--by", "word", "--sum", "n", "--if", "word ~ \"*e\""})),
              ElementsAre("Number(\"date\") 2 3", "Number(\"apple\") 2 -5"));
  EXPECT_THAT(Rows(Stat("values", "Number", {"-a", "x=*real", "--sum", "x"})),
              ElementsAre("Number() 10 -2.5"));
  // More than 64 bits hold.
  EXPECT_THAT(Stat("values", "Number", {"-a", "u", "--sum", "u"}).out,
              HasSubstr("\"sum\":92233720368547758075"));
}

TEST_F(Totals, OfMallocBySizeAndStackAreThoseOfAReplay) {
  const Words command{
      "--",        "sqlite3",  "-init",
      "/dev/null", ":memory:", "select count(*) from generate_series(1, 500) group by value % 7"};
  const Words view{"--sum", "size", "--by", "stack"};
  RunClient(Words{"record", "libc:malloc", "-a", "size=arg0:u64", "-e", "none", "-o", Path("all")} +
            command);
  const Trace live = RunJson(Words{"stat", "libc:malloc", "-a", "size=arg0:u64"} + view + command);
  ASSERT_GT(live.rows.size(), 10);
  EXPECT_EQ(Rows(live), Rows(RunJson(Words{"replay", Path("all")} + view)));
}

TEST_F(Totals, HaveTheDurationsAndTheSlowestCalls) {
  const Trace trace =
      Stat("calls", "naps", {"-r", "--args", "--slowest", "2", "-e", "task-clock"}, {"nap", "998"});
  ASSERT_EQ(trace.rows.size(), 1);
  const std::map<std::string, double>& row = trace.rows[0].numbers;
  EXPECT_EQ(row.at("ended.return"), 1000);
  EXPECT_LE(row.at("duration_ns.min"), row.at("duration_ns.p50"));
  EXPECT_LE(row.at("duration_ns.p50"), row.at("duration_ns.p99"));
  EXPECT_LT(row.at("duration_ns.p99"), 400e6);
  EXPECT_GT(row.at("duration_ns.total"), 1000e6);
  EXPECT_GT(row.at("off_cpu_ns"), 900e6);
  double in_bars = 0;
  for (const auto& [path, value] : row)
    in_bars += path.starts_with("histogram.") && path.ends_with(".count") ? value : 0;
  EXPECT_EQ(in_bars, 1000);

  ASSERT_EQ(trace.slowest.size(), 2);
  EXPECT_EQ(trace.slowest[0].Call(), "naps(\"slowest\", 600) = 600");
  EXPECT_EQ(trace.slowest[1].Call(), "naps(\"slow\", 400) = 400");
  EXPECT_EQ(trace.slowest[0].numbers.at("duration_ns"), row.at("duration_ns.max"));
  EXPECT_TRUE(trace.slowest[0].stack_complete);
}

TEST_F(Totals, SayHowManyCallsDidNotReturnAndAreDrawn) {
  const Trace trace =
      Stat("calls", "thrower", {"-r", "--by", "caller", "--sum", "retval"}, {"catch", "100"});
  ASSERT_EQ(trace.rows.size(), 1);
  EXPECT_EQ(trace.rows[0].caller, "catcher");
  EXPECT_EQ(trace.rows[0].numbers.at("ended.unwound"), 50);
  EXPECT_EQ(trace.rows[0].numbers.at("sum"), 2450);
  EXPECT_EQ(trace.rows[0].numbers.at("not_in_sum"), 50);
  const std::string text = RunClient({"stat", Program("calls") + ":thrower", "-r", "--",
                                      Program("calls"), "catch", "100"})
                               .out;
  for (const char* part :
       {"p50", "p99", "50 unwound", "|########################################\n"})
    EXPECT_THAT(text, HasSubstr(part));
}

TEST_F(Totals, EachEventThatIsListedCanBeCounted) {
  const Outcome listed = RunClient({"events", "*-faults"});
  Words names;
  for (const std::string_view line : Split(listed.out, '\n'))
    names.emplace_back(line.substr(0, line.find(' ')));
  EXPECT_THAT(names, ElementsAre("page-faults", "minor-faults", "major-faults", "alignment-faults",
                                 "emulation-faults"));
  const Trace trace = Stat("chain", "c", {"-r", "-e", fmt::format("{}", fmt::join(names, ","))});
  for (const std::string& name : names) EXPECT_NE(trace.rows.at(0).counters.at(name), std::nullopt);
  EXPECT_EQ(
      RunClient({"events", "cycles"}).status == 0,
      RunClient({"stat", Program("chain") + ":c", "-e", "cycles", "--", Program("chain")}).status ==
          0);
}

}  // namespace
}  // namespace pmud::test
