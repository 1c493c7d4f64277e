// When did it happen? Totals for each interval, the time of day, and ranges of time.
#include <nlohmann/json.hpp>
#include <random>

#include "common/clock.h"
#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::ContainsRegex;

// As --from and --to take a time on the samples' clock.
std::string At(uint64_t ns) { return fmt::format("@{}ns", ns); }

class LiveIntervals : public KernelTest {};

TEST_F(LiveIntervals, ComeWhileTheTraceRunsAndAddUp) {
  for (const char* command : {"stat", "top"}) {
    Puppet puppet;
    Tracer tracer(
        JsonClient({command, "puppet:[fg]", "-r", "-i", "50ms", "-p", puppet.pid_text()}));
    const uint64_t before_ns = NowNs();
    puppet.Do("f 1");
    const uint64_t after_ns = NowNs();
    tracer.AwaitOut("\n");
    puppet.Do("f 1200");
    puppet.Do("g 34");
    const Trace trace = tracer.Stop();
    EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("f", 1201), Pair("g", 34)));

    const std::vector<Json> rows = LinesOfType(trace.out, "stat");
    EXPECT_EQ(rows.at(0).at("count"), 1);
    EXPECT_LT(rows[0].at("from_ns"), after_ns);
    EXPECT_GT(rows[1].at("to_ns"), before_ns);
    for (size_t i = 1; i < rows.size(); ++i) {
      EXPECT_LT(rows[i].at("from_ns"), rows[i].at("to_ns"));
      const bool is_same_interval = rows[i].at("to_ns") == rows[i - 1].at("to_ns");
      EXPECT_TRUE(is_same_interval || rows[i].at("from_ns") >= rows[i - 1].at("to_ns"));
    }
  }
}

TEST_F(LiveIntervals, WithoutHitsSaySo) {
  Puppet puppet;
  Tracer tracer(Client({"stat", "puppet:f", "-i", "50ms", "-p", puppet.pid_text()}));
  EXPECT_THAT(tracer.AwaitOut("\n"), ContainsRegex("^0.000s +[0-9.]+s +no hits\n"));
  puppet.Do("f 1");
  EXPECT_THAT(tracer.AwaitOut("puppet:f\n"), ContainsRegex("from +to +count.*\n.*s +1 +100.0%"));
}

class RecordedTimes : public KernelTest {
 protected:
  // Its calls last from microseconds to tenths of a second, so some span many intervals.
  void SetUp() override {
    KernelTest::SetUp();
    RunClient({"record", Program("calls") + ":naps", "-r", "-e", "none", "-o", Path("naps"), "--",
               Program("calls"), "nap", "40"});
    calls_ = LinesOfType(Replay({"--format", "json"}).out, "sample");
    ASSERT_EQ(calls_.size(), 42);
  }

  Outcome Replay(const Words& options, const std::string& zone = "UTC") const {
    return RunCommand(Words{"env", "TZ=" + zone, ClientPath(), "replay", Path("naps")} + options);
  }
  std::vector<Json> Rows(const Words& options) const {
    return LinesOfType(Replay(Words{"--format", "json", "--by", "function"} + options).out, "stat");
  }

  std::vector<Json> calls_;
};

TEST_F(RecordedTimes, AnIntervalHasWhatItsRangeSelects) {
  uint64_t count = 0;
  for (Json row : Rows({"-i", "7ms"})) {
    const uint64_t from_ns = row.at("from_ns");
    const uint64_t to_ns = row.at("to_ns");
    EXPECT_LE(to_ns - from_ns, 7 * kNsPerMs);
    count += row.at("count").get<uint64_t>();
    row.erase("from_ns");
    row.erase("to_ns");
    EXPECT_THAT(Rows({"--from", At(from_ns), "--to", At(to_ns)}), ElementsAre(row));
  }
  EXPECT_EQ(count, calls_.size());
  EXPECT_THAT(Replay({"-i", "1ms"}).out, HasSubstr("s  no hits\n"));

  const uint64_t third_ns = calls_[2].at("time_ns");
  EXPECT_EQ(Rows({"-i", "1s", "--from", At(third_ns)}).at(0).at("from_ns"), third_ns);
}

TEST_F(RecordedTimes, ARangeSelectsTheSameCallsInEveryFormat) {
  std::mt19937 random(1);
  for (int round = 0; round < 3; ++round) {
    const size_t first = random() % 20;
    const size_t count = 2 + random() % 20;
    const Words range{"--from", At(calls_[first].at("time_ns")), "--to",
                      At(calls_[first + count].at("time_ns"))};
    const auto as = [&](const char* format) {
      return Replay(range + Words{"--format", format}).out;
    };
    EXPECT_THAT(LinesOfType(as("json"), "sample"),
                testing::ElementsAreArray(&calls_[first], count));
    EXPECT_EQ(CountOf(as("text"), "calls:naps"), count);
    EXPECT_EQ(CountOf(as("perf"), "probe_calls:naps"), count);
    EXPECT_EQ(CountOf(as("perfetto"), R"("ph":"X")"), count);
    EXPECT_THAT(as("stat"), ContainsRegex(fmt::format("\n +{} +100.0%", count)));
    uint64_t folded = 0;
    const std::string lines = as("folded");
    for (const std::string_view line : Split(lines, '\n'))
      folded += ParseNumber<uint64_t>(Split(line, ' ').back()).value();
    EXPECT_EQ(folded, count);
    EXPECT_EQ(Rows(range + Words{"-i", "1h"}).at(0).at("count"), count);
  }
}

TEST_F(RecordedTimes, TheTimeOfDayIsTheOneThatDatePrints) {
  const std::string zone = "XXX-5:30";
  const Json info = LinesOfType(Replay({"--info", "--format", "json"}).out, "info").at(0);
  const uint64_t wall_ns = info.at("start_wall_ns").get<uint64_t>() +
                           calls_[5].at("time_ns").get<uint64_t>() -
                           info.at("start_time_ns").get<uint64_t>();
  const auto date = [&](const std::string& in_zone, const char* format) {
    const std::string at = fmt::format("@{}.{:09}", wall_ns / kNsPerSecond, wall_ns % kNsPerSecond);
    const std::string line = RunCommand({"env", "TZ=" + in_zone, "date", "-d", at, format}).out;
    return line.substr(0, line.size() - 1);
  };

  EXPECT_EQ(LinesOfType(Replay({"-t", "--format", "json"}, zone).out, "sample")[5]["time_of_day"],
            date(zone, "+%FT%T.%N%:z"));
  EXPECT_THAT(Replay({"-t"}, zone).out, HasSubstr('\n' + date(zone, "+%T.%6N") + "  calls "));
  EXPECT_THAT(Replay({"-t", "--format", "perf"}, zone).out, HasSubstr(date(zone, "+%F %T.%6N")));
  EXPECT_THAT(Replay({"-t", "-i", "1s", "--from", At(calls_[5]["time_ns"])}, zone).out,
              HasSubstr('\n' + date(zone, "+%T.%3N")));

  for (const std::string& typed :
       {date(zone, "+%T.%N"), date(zone, "+%F %T.%N"), date("UTC", "+%FT%T.%NZ"),
        date("UTC", "+%F %T.%N UTC"), date("XXX+8", "+%FT%T,%N%:z")}) {
    EXPECT_EQ(LinesOfType(Replay({"--to", typed, "--format", "json"}, zone).out, "sample").size(),
              5)
        << typed;
    EXPECT_EQ(LinesOfType(Replay({"--from", typed, "--format", "json"}, zone).out, "sample").at(0),
              calls_[5]);
  }
}

TEST_F(RecordedTimes, WhatCannotBeObeyedIsRefused) {
  for (const auto& [options, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{"--from", "25:00"}, "not a time of day"},
           {{"--from", "2026-02-30 10:00"}, "not a time of day"},
           {{"--from", "10:00 tomorrow"}, "not a time of day"},
           {{"--from", "2200-01-02 10:00", "--to", "2200-01-01 10:00"}, "must be later"},
           {{"-i", "1s", "--format", "folded"}, "Leave out --interval"},
           {{"-t", "--format", "stat"}, "Add -i"},
           {{"-t", "--format", "perfetto"}, "no place for --time-of-day"}}) {
    const Outcome outcome = Replay(options);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(RunClient({"stat", "libc:malloc", "-i", "1s", "--detach"}).err,
              HasSubstr("replay -i"));
}

}  // namespace
}  // namespace pmud::test
