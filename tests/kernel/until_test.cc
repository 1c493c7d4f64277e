// --until makes one sample of two hits: in one thread, or with --key in any two.

#include "tests/harness/fixture.h"
#include "tests/kernel/stopped_daemon.h"

namespace pmud::test {
namespace {

class Until : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    program_ = OwnProgram("requests");
  }

  Words Command(const char* command, const Words& options, const Words& job) const {
    return Words{command, program_ + ":arrive"} + options + Words{"--", program_} + job;
  }

  // Each pair as "ID ENDING", in the order of the samples.
  static Words Pairs(const Trace& trace, const std::string& name = "id") {
    Words pairs;
    for (const JsonRecord& sample : trace.samples)
      pairs.push_back(sample.args.at(name) + ' ' + sample.ended);
    return pairs;
  }

  static double Ms(const JsonRecord& sample) { return sample.numbers.at("duration_ns") / 1e6; }

  const Words in_thread_{"--until", "answer", "-a", "id"};
  const Words by_key_{"--until", "answer", "--key", "id", "--until-key", "request->id"};
  std::string program_;
};

TEST_F(Until, PairsFunctionsLinesAndMarkersInAnyMix) {
  const std::string line = LineOf("requests.c", "the line of the answer");
  const std::vector<Words> ways{
      {program_ + ":arrive", "--until", program_ + ":answer", "-a", "id"},
      {program_ + ":arrive", "--until", program_ + ':' + line, "-a", "id"},
      {program_ + ":arrive", "--until", "usdt:server:answered", "-a", "id"},
      {program_ + ":usdt:server:accepted", "--until", program_ + ":answer", "-a", "id=arg0"}};
  for (const Words& way : ways) {
    const Trace trace = RunJson(Words{"probe"} + way + Words{"--", program_, "serial"});
    ASSERT_THAT(Pairs(trace), ElementsAre("1 return", "2 return", "4 return", "3 exit"))
        << trace.err;
    EXPECT_GE(Ms(trace.samples[0]), 10);
    EXPECT_GE(Ms(trace.samples[2]), 40);
    // A pair ends before the next begins.
    EXPECT_LT(trace.samples[0].time_ns + trace.samples[0].numbers.at("duration_ns"),
              trace.samples[1].time_ns);
    EXPECT_THAT(trace.samples[0].Functions(), Contains("main"));
  }
}

TEST_F(Until, MayEndInAnotherFileOrAtItsOwnNextHit) {
  const Trace slept = RunJson(Command("probe", {"--until", "libc:usleep", "-a", "id"}, {"serial"}));
  EXPECT_THAT(Pairs(slept), ElementsAre("1 return", "2 return", "3 return", "4 return"));

  const Trace between = RunJson(Command("probe", {"--until", "arrive", "-a", "id"}, {"serial"}));
  ASSERT_THAT(Pairs(between), ElementsAre("1 return", "2 return", "3 return", "4 exit"));
  EXPECT_GE(Ms(between.samples[2]), 30);
}

TEST_F(Until, NestsAndAPairThatIsLeftOutUsesUpItsOwnEnd) {
  EXPECT_THAT(Pairs(RunJson(Command("probe", in_thread_, {"nested"}))),
              ElementsAre("2 return", "1 return"));
  for (const Words& how : {in_thread_, by_key_}) {
    const Trace outer = RunJson(Command("probe", how + Words{"--if", "id == 1"}, {"nested"}));
    ASSERT_THAT(Pairs(outer), ElementsAre("1 return"));
    EXPECT_GE(Ms(outer.samples[0]), 10);
  }
}

TEST_F(Until, StaysInItsThreadWithoutAKey) {
  EXPECT_THAT(Pairs(RunJson(Command("probe", in_thread_, {"workers"}))),
              UnorderedElementsAre("1 exit", "2 exit", "3 exit", "4 exit"));
}

TEST_F(Until, GoesWithAGoroutine) {
  const std::string go = Program("nesting_go");
  const Trace trace =
      RunJson({"probe", go + ":main.begin", "--until", "main.end", "-a", "id=arg0:s64", "--", go});
  ASSERT_EQ(trace.samples.size(), 20);
  for (const JsonRecord& sample : trace.samples) {
    ASSERT_EQ(sample.ended, "return");
    EXPECT_GE(Ms(sample), 3 + std::stoi(sample.args.at("id")));
  }
}

TEST_F(Until, AKeyPairsAcrossThreadsLiveAndInARecording) {
  const Trace live = RunJson(Command("probe", by_key_, {"workers"}));
  RunClient(Command("record", by_key_ + Words{"-o", Path("pairs")}, {"workers"}));
  for (const Trace& trace : {live, RunJson({"replay", Path("pairs")})}) {
    ASSERT_THAT(Pairs(trace), ElementsAre("4 return", "3 return", "2 return", "1 return"));
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_GE(Ms(trace.samples[i]), 20 * (i + 1));
      EXPECT_EQ(trace.samples[i].tid, trace.samples[i].pid);
      EXPECT_THAT(trace.samples[i].FunctionsUpTo("main"),
                  testing::IsSupersetOf({"arrive", "main"}));
    }
    EXPECT_EQ(trace.summary.at("hits"), 4);
  }
}

TEST_F(Until, AKeyMayBeTextOrAMarkersArgumentAndDefaultsToTheFirst) {
  const Trace by_text = RunJson(
      Command("probe", {"--until", "answer", "--key", "name", "--until-key", "request->name"},
              {"workers"}));
  EXPECT_THAT(Pairs(by_text, "name"), ElementsAre("\"request-4\" return", "\"request-3\" return",
                                                  "\"request-2\" return", "\"request-1\" return"));
  const Trace by_marker = RunJson({"probe", program_ + ":usdt:server:accepted", "--until",
                                   "answered", "--key", "arg0", "--", program_, "workers"});
  EXPECT_THAT(Pairs(by_marker, "arg0"),
              ElementsAre("4 return", "3 return", "2 return", "1 return"));
}

TEST_F(Until, WorksWithTotalsAndEachWayOfChoosingCalls) {
  for (const Words& how : {in_thread_, by_key_}) {
    const Trace totals = RunJson(Command("stat", how + Words{"--slowest", "1"}, {"serial"}));
    ASSERT_EQ(totals.rows.size(), 1) << totals.err;
    EXPECT_EQ(totals.rows[0].count, 4);
    ASSERT_EQ(totals.slowest.size(), 1);
    EXPECT_GE(Ms(totals.slowest[0]), 40);

    const Trace slow = RunJson(Command("probe", how + Words{"--slower-than", "39ms"}, {"serial"}));
    EXPECT_THAT(Pairs(slow), Contains("4 return"));
    const Trace filtered =
        RunJson(Command("probe", how + Words{"--if", "duration > 19ms && id != 1"}, {"serial"}));
    EXPECT_THAT(Pairs(filtered), ElementsAre("2 return", "4 return"));
    EXPECT_THAT(Pairs(RunJson(Command("probe", how + Words{"--slower-than", "1h"}, {"serial"}))),
                ElementsAre());
    EXPECT_THAT(Pairs(RunJson(Command("probe", how + Words{"-n", "1"}, {"serial"}))),
                ElementsAre("1 return"));

    const Trace sampled =
        RunJson(Command("probe", how + Words{"--sample", "1/4"}, {"flood", "400"}));
    EXPECT_EQ(sampled.summary.at("samples"), 100);
    EXPECT_EQ(sampled.summary.at("skipped"), 300);
  }
}

TEST_F(Until, APairThatNeverClosesIsReported) {
  const Trace reused = RunJson(Command("probe", by_key_, {"reused"}));
  EXPECT_THAT(Pairs(reused), ElementsAre("1 pending", "1 return"));
  EXPECT_THAT(reused.err, HasSubstr("1 pair had not closed when the same key began another"));

  for (const Words& how : {in_thread_, by_key_}) {
    Puppet program({program_, "orders"});
    Tracer tracer(JsonClient(Words{"probe", "requests:arrive", "-p", program.pid_text()} + how));
    program.Do("arrive 1");
    program.Do("nap 20");
    const Trace trace = tracer.Stop();
    ASSERT_THAT(Pairs(trace), ElementsAre("1 pending"));
    EXPECT_GE(trace.samples[0].numbers.at("age_ns"), 20e6);
  }
}

// The first request's end and the second's beginning are lost, and the two have one key.
TEST_F(Until, LostHitsMakeNoFalsePair) {
  if (RunsWithFast()) GTEST_SKIP() << "a patched program waits for a daemon that is stopped";
  Puppet program({program_, "orders"});
  Tracer tracer(JsonClient(Words{"probe", "requests:arrive", "-p", program.pid_text(), "--buffer",
                                 "4K", "--max-stack", "0"} +
                           by_key_));
  const auto make_whole_pair = [&](const std::string& id) {
    program.Do("arrive " + id);
    program.Do("answer " + id);
  };
  program.Do("arrive 1");
  make_whole_pair("2");
  tracer.AwaitOut("\"id\":2");

  WhileDaemonIsStopped(daemon(), [&] {
    for (int i = 0; i < 100; ++i) program.Do("answer 3");
    program.Do("answer 1");
    program.Do("arrive 1");
  });
  // This usually gives the daemon time to empty its buffer. The result is the same if it does not.
  RunClient({"sessions"});
  program.Do("answer 1");

  const Trace trace = tracer.Stop();
  EXPECT_THAT(Pairs(trace), ElementsAre("2 return"));
  EXPECT_THAT(trace.err, HasSubstr("1 pair counted as lost for being open while hits were lost"));
}

TEST_F(Until, RefusesWhatCannotWorkAndNamesTheFix) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--key", "id"}, "Name the second with --until"},
      {{"--until", "answer", "--until-key", "status"}, "with --key"},
      {{"--until", "answr"}, "Did you mean \"answer\""},
      {{"--until", "answer", "--key", "id"}, "which --until-key can set, at answer: there is no"},
      {{"--until", "answer", "--key", "name", "--until-key", "status"}, "text at"},
      {{"--until", "answer", "--key", "id", "--until-key", "*request"}, "a key is one value"},
      {{"--until", "arrive", "--key", "id"}, "would both begin and end pairs"},
      {by_key_ + Words{"-e", "page-faults"}, "Leave out -e"},
      {by_key_ + Words{"--under", "main"}, "Leave one out"},
      {by_key_ + Words{"--format", "tree"}, "form no tree"}};
  for (const auto& [options, message] : cases) {
    const Outcome outcome = RunClient(Command("probe", options, {"serial"}));
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace pmud::test
