// A call's time is counted once, its end closes no other call, and one in progress has an age.
#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "common/clock.h"
#include "common/text.h"
#include "proto/pprof.pb.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

constexpr double kMs = 1e6;

class Pairs : public KernelTest {
 protected:
  Words Traced(const std::string& command, const Words& places, const Words& options) const {
    Words words{command, "-r", "-p", program_.pid_text()};
    for (const std::string& place : places) words.push_back("pairs:" + place);
    return words + options;
  }

  // Returns how long they took from outside, which no sum of their durations can exceed.
  uint64_t Do(const Words& jobs) {
    const uint64_t start_ns = NowNs();
    for (const std::string& job : jobs) program_.Do(job);
    return NowNs() - start_ns;
  }

  Puppet program_{{Program("pairs")}};
};

// The page has its lists of numbers as varints, in base64 without padding.
uint64_t SumOfPacked(std::string packed) {
  packed.append((4 - packed.size() % 4) % 4, '=');
  Child decoder({"base64", "-d"});
  decoder.Write(packed);
  const std::string bytes = decoder.Finish().out;
  google::protobuf::io::CodedInputStream varints(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                 static_cast<int>(bytes.size()));
  uint64_t sum = 0;
  for (uint64_t number = 0; varints.ReadVarint64(&number);) sum += number;
  return sum;
}

// Of a profile with --weight time.
uint64_t TotalNs(const std::string& format, const std::string& profile) {
  uint64_t total = 0;
  if (format == "folded") {
    for (const std::string_view line : Split(profile, '\n'))
      total += std::stoull(std::string(line.substr(line.rfind(' '))));
  } else if (format == "flamegraph") {
    const size_t start = profile.find('[', profile.find(R"("row_self":)"));
    const auto by_weight =
        nlohmann::json::parse(profile.substr(start, profile.find(']', start) + 1 - start));
    total = SumOfPacked(by_weight.at(1));
  } else {
    Child gunzip({"gzip", "-dc"});
    gunzip.Write(profile);
    pprof::Profile parsed;
    EXPECT_TRUE(parsed.ParseFromString(gunzip.Finish().out));
    for (const pprof::Sample& sample : parsed.samples()) total += sample.values(1);
  }
  return total;
}

// The lines of a folded profile from serve on, without their weights.
Words Paths(const std::string& folded) {
  Words paths;
  for (const std::string_view line : Split(folded, '\n')) {
    const size_t start = line.find("serve;");
    paths.emplace_back(line.substr(start, line.rfind(' ') - start));
  }
  return paths;
}

class TailCalls : public Pairs {
 protected:
  // The total must be that of the `outermost` functions. Returns the folded stacks.
  Words ExpectCountedOnce(const Words& functions, const Words& outermost, const Words& jobs,
                          const Words& formats = {"folded"}, const Words& how = {}) {
    const auto view = [](const std::string& format) {
      return Words{"--weight", "time", "--format", format};
    };
    std::map<std::string, std::unique_ptr<Tracer>> live;
    for (const std::string& format : formats)
      live[format] =
          std::make_unique<Tracer>(Client(Traced("stat", functions, view(format) + how)));
    Tracer recorder(Client(Traced("record", functions, Words{"-o", Path("trace")} + how)));
    // The kernel adds up from a stack's second call on.
    const uint64_t elapsed_ns = Do(jobs + jobs + jobs);
    recorder.Interrupt();

    uint64_t expected_ns = 0;
    for (const JsonRecord& call : RunJson({"replay", Path("trace")}).samples) {
      if (std::ranges::count(outermost, call.function) > 0)
        expected_ns += static_cast<uint64_t>(call.numbers.at("duration_ns"));
    }
    Words paths;
    for (const std::string& format : formats) {
      SCOPED_TRACE(format);
      const std::string replayed = RunClient(Words{"replay", Path("trace")} + view(format)).out;
      EXPECT_EQ(TotalNs(format, replayed), expected_ns);
      const std::string shown = live[format]->Interrupt().out;
      EXPECT_LE(TotalNs(format, shown), elapsed_ns);
      EXPECT_GE(TotalNs(format, shown), 60 * kNsPerMs);
      if (format != "folded") continue;
      paths = Paths(replayed);
      EXPECT_EQ(Paths(shown), paths);
    }
    return paths;
  }
};

TEST_F(TailCalls, CountOnceInEveryProfileFormat) {
  EXPECT_THAT(ExpectCountedOnce({"middle", "nap"}, {"middle"}, {"outer 100"},
                                {"folded", "flamegraph", "pprof"}),
              ElementsAre("serve;middle", "serve;middle;nap"));
}

TEST_F(TailCalls, CountOnceInAChain) {
  for (const Words& how : {Words{}, Words{"--uretprobe"}}) {
    EXPECT_THAT(
        ExpectCountedOnce({"outer", "middle", "nap"}, {"outer"}, {"outer 20"}, {"folded"}, how),
        ElementsAre("serve;outer", "serve;outer;middle", "serve;outer;middle;nap"));
  }
}

TEST_F(TailCalls, CountOnceWhereChainsJoinAndThroughAFunctionThatIsNotProbed) {
  for (const Words& how : {Words{}, Words{"--uretprobe"}}) {
    EXPECT_THAT(ExpectCountedOnce({"*outer", "before_hidden", "middle", "nap"},
                                  {"outer", "other_outer", "before_hidden"},
                                  {"outer 10", "other 30", "hidden 20"}, {"folded"}, how),
                testing::IsSupersetOf({"serve;before_hidden;hidden;nap", "serve;before_hidden;nap",
                                       "serve;other_outer;middle;nap"}));
  }
}

TEST_F(TailCalls, CountOnceUnderRecursion) {
  for (const Words& how : {Words{}, Words{"--uretprobe"}}) {
    EXPECT_THAT(
        ExpectCountedOnce({"climb", "walk", "nap"}, {"climb"}, {"climb 1"}, {"folded"}, how),
        ElementsAre("serve;climb", "serve;climb;walk", "serve;climb;walk;step;walk",
                    "serve;climb;walk;step;walk;nap", "serve;climb;walk;walk",
                    "serve;climb;walk;walk;nap"));
  }
}

TEST_F(TailCalls, CountOnceInALoop) {
  ExpectCountedOnce({"rally", "p[io]ng", "nap"}, {"rally"}, {"ping 50"});
}

TEST_F(TailCalls, CountOnceWhenAReplayLeavesOutALinkOrMergesFiles) {
  Tracer recorder(Client(Traced("record", {"outer", "middle", "nap"}, {"-o", Path("trace")})));
  Do({"outer 20"});
  recorder.Interrupt();
  const double outer_ns =
      RunJson({"replay", Path("trace")}).samples.at(2).numbers.at("duration_ns");
  const Words replay{"replay", Path("trace"), "--format", "folded", "--weight", "time"};
  const std::string without = RunClient(replay + Words{"--if", R"(function != "middle")"}).out;
  EXPECT_EQ(TotalNs("folded", without), outer_ns);
  EXPECT_THAT(Paths(without), ElementsAre("serve;outer", "serve;outer;nap"));
  EXPECT_EQ(TotalNs("folded", RunClient(replay + Words{Path("trace")}).out), 2 * outer_ns);
  EXPECT_THAT(RunClient(replay + Words{"--max-stack", "2"}).err, HasSubstr("may count twice"));
}

class LeftOutBegins : public Pairs {
 protected:
  // A call at depth N lasts at least 50 ms for each level, its own included.
  Trace ExpectWholeDurations(const std::string& place, const std::string& job,
                             const Words& options) {
    Tracer tracer(JsonClient(Traced("probe", {place}, Words{"-a", "depth=arg0:s64"} + options)));
    Do({job});
    Trace trace = tracer.Stop();
    for (const JsonRecord& call : trace.samples) {
      if (call.ended != "return") continue;
      EXPECT_GE(call.numbers.at("duration_ns"), (std::stoi(call.args.at("depth")) + 1) * 50 * kMs)
          << call.Call();
    }
    return trace;
  }

  static Words Depths(const Trace& trace) {
    Words depths;
    for (const JsonRecord& call : trace.samples)
      depths.push_back(call.args.at("depth") + ' ' + call.ended);
    return depths;
  }

  const std::string marker_ = "usdt:pairs:request__start";
};

TEST_F(LeftOutBegins, ByAFilterCloseNoOtherCall) {
  for (const auto& [place, job] : {std::pair(marker_, "request 3"), {"recurse", "recurse 3"}}) {
    EXPECT_THAT(Depths(ExpectWholeDurations(place, job, {"--if", "depth % 2 == 1"})),
                ElementsAre("1 return", "3 return"));
    EXPECT_THAT(
        Depths(ExpectWholeDurations(place, job, {"--if", "depth == 3", "--slower-than", "150ms"})),
        ElementsAre("3 return"));
  }
}

TEST_F(LeftOutBegins, BySamplingCloseNoOtherCall) {
  for (const auto& [place, job] : {std::pair(marker_, "request 5"), {"recurse", "recurse 5"}})
    EXPECT_EQ(ExpectWholeDurations(place, job, {"--sample", "1/2"}).samples.size(), 3);
}

TEST_F(LeftOutBegins, ByTheRateLimitCloseNoOtherCall) {
  // The second SPEC keeps the trace going.
  const Trace trace = ExpectWholeDurations(marker_, "request 3", {"pairs:tiny", "--max-rate", "2"});
  EXPECT_THAT(Depths(trace), ElementsAre("2 pending", "3 pending"));
}

TEST_F(LeftOutBegins, InAChainOfTailCallsCloseNoOtherCall) {
  Tracer tracer(JsonClient(Traced("probe", {"p[io]ng"}, {"-a", "n=arg0:s64", "--if", "n == 2"})));
  Do({"ping 3"});
  const Trace trace = tracer.Stop();
  ASSERT_THAT(trace.Calls(), ElementsAre("ping(2) = 20", "pong(2) = 20"));
  EXPECT_GE(trace.samples[0].numbers.at("duration_ns"), 20 * kMs);
}

TEST_F(LeftOutBegins, ThatLoopToTheirEntryBeginNoOtherCall) {
  const auto calls = [&](const std::string& filter) {
    return ProbeProgram("calls", "loops_back", {"assembly", "5"},
                        {"-r", "-a", "n=arg0:s64", "--if", filter})
        .Calls();
  };
  EXPECT_THAT(calls("n == 5"), ElementsAre("loops_back(5) = 9"));
  EXPECT_THAT(calls("n == 3"), ElementsAre());
}

using Ages = Pairs;

TEST_F(Ages, DecideWhichPendingCallsAreSlowLiveAndInAReplay) {
  const Words number{"-a", "n=arg0:s64"};
  const Words slow{"--slower-than", "600ms"};
  Tracer live(JsonClient(Traced("probe", {"blocks"}, number + slow)));
  Tracer recorder(Client(Traced("record", {"blocks"}, number + Words{"-o", Path("trace")})));
  const uint64_t start_ns = NowNs();
  Do({"block 1", "nap 650"});
  const uint64_t second_ns = NowNs();
  Do({"block 2"});
  recorder.Signal(SIGINT);
  const Trace shown = live.Stop();
  recorder.Finish();
  const uint64_t end_ns = NowNs();

  for (const Trace& trace : {shown, RunJson(Words{"replay", Path("trace")} + slow)}) {
    ASSERT_THAT(trace.Calls(), Contains("blocks(1) pending"));
    EXPECT_GE(trace.samples[0].numbers.at("age_ns"), 650 * kMs);
    EXPECT_LE(trace.samples[0].numbers.at("age_ns"), end_ns - start_ns);
    // On a slow machine the second has grown old too.
    EXPECT_TRUE(trace.samples.size() == 1 || end_ns - second_ns > 600 * kNsPerMs);
  }
  const Trace all = RunJson({"replay", Path("trace")});
  ASSERT_THAT(all.Calls(), ElementsAre("blocks(1) pending", "blocks(2) pending"));
  const std::string between = fmt::format("{:.0f}ns", all.samples[1].numbers.at("age_ns"));
  EXPECT_THAT(RunJson({"replay", Path("trace"), "--slower-than", between}).Calls(),
              ElementsAre("blocks(1) pending"));
  EXPECT_EQ(RunJson({"replay", Path("trace"), "--by", "function"}).rows.at(0).numbers["age_ns.max"],
            all.samples[0].numbers.at("age_ns"));
  EXPECT_THAT(RunClient({"replay", Path("trace")}).out,
              HasSubstr("did not return: pending after "));
}

TEST_F(Ages, OfCallsThatEndAsExitAreUntilTheExit) {
  Tracer live(JsonClient(Traced("probe", {"quits"}, {"--slower-than", "50ms"})));
  Tracer recorder(Client(Traced("record", {"quits"}, {"-o", Path("trace"), "--last", "1h"})));
  const uint64_t start_ns = NowNs();
  program_.Write("quit 100\n");
  program_.Finish();
  const uint64_t elapsed_ns = NowNs() - start_ns;
  recorder.Finish();
  for (const Trace& trace :
       {live.Wait(), RunJson({"replay", Path("trace"), "--slower-than", "50ms"})}) {
    ASSERT_THAT(trace.Calls(), ElementsAre("quits() exit"));
    EXPECT_GE(trace.samples[0].numbers.at("age_ns"), 100 * kMs);
    EXPECT_LE(trace.samples[0].numbers.at("age_ns"), elapsed_ns);
  }
  EXPECT_THAT(RunJson({"replay", Path("trace"), "--slower-than", "1h"}).samples, ElementsAre());
}

// It has two pending calls, about a second apart, the later of them just before its end.
TEST_F(Ages, InARecordingOfFormat12AreUntilItsEnd) {
  const std::string old = SourceFile("tests/recordings/v1.2-pending.pmud");
  const Trace all = RunJson({"replay", old});
  ASSERT_THAT(all.Calls(), ElementsAre("blocks(1) pending", "blocks(2) pending"));
  EXPECT_EQ(all.samples[0].numbers.at("age_ns") - all.samples[1].numbers.at("age_ns"),
            all.samples[1].time_ns - all.samples[0].time_ns);
  EXPECT_THAT(RunJson({"replay", old, "--slower-than", "600ms"}).Calls(),
              ElementsAre("blocks(1) pending"));

  const std::string whole = ReadWhole(old);
  WriteWhole(Path("cut"), whole.substr(0, whole.size() - 1));
  EXPECT_EQ(CountOf(RunJson({"replay", Path("cut")}).out, R"("age_ns":null)"), 2);
}

using MissedExits = Pairs;

// Linux 6.1 with preempt=full misses some, when threads preempt each other on one CPU.
TEST_F(MissedExits, AreLostAndNeverUnwound) {
  Puppet crowded({"taskset", "-c", "0", Program("pairs")});
  Tracer tracer(JsonClient({"stat", "pairs:tiny", "-r", "-p", crowded.pid_text()}));
  crowded.Do("crowd 5000");
  const Trace trace = tracer.Stop();
  RecordProperty("lost", std::to_string(trace.summary.at("lost")));
  EXPECT_EQ(trace.rows.at(0).numbers.at("ended.return"), trace.rows[0].count);
  EXPECT_EQ(trace.summary.at("hits"), 8 * 5000);
}

}  // namespace
}  // namespace pmud::test
