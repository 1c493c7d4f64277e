// Detached sessions: they outlive their client, keep a bounded backlog, and can be shared.
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Sessions : public KernelTest {
 protected:
  std::string Detach(const Words& arguments) const {
    const Outcome outcome = RunClient(arguments + Words{"--detach"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("attached"));
    return outcome.out.substr(0, outcome.out.find('\n'));
  }

  std::string Listed() const { return RunCommand(JsonClient({"sessions"})).out; }
  bool ComesToList(const std::string& text) const {
    return Eventually([&] { return CountOf(Listed(), text) > 0; });
  }
};

TEST_F(Sessions, EveryWatcherGetsEverySample) {
  Puppet puppet;
  const std::string id = Detach(ProbeF(puppet));
  puppet.Do("f 3");
  Tracer leaving(JsonClient({"attach", id}));
  Tracer staying(JsonClient({"attach", id}));
  EXPECT_THAT(Listed(), HasSubstr(R"("watchers":2)"));
  puppet.Do("f 4");
  EXPECT_EQ(leaving.Stop().CompleteStacks(), 7);
  puppet.Do("f 5");
  EXPECT_EQ(RunJson({"stop", id, "--record", Path("kept")}).CompleteStacks(), 12);
  EXPECT_EQ(staying.Wait().CompleteStacks(), 12);
  EXPECT_EQ(RunJson({"replay", Path("kept")}).CompleteStacks(), 12);
  EXPECT_EQ(Listed(), "");
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed(); }));
  EXPECT_THAT(RunClient({"attach", id}).err, HasSubstr("there is no session " + id));
}

TEST_F(Sessions, AFullBacklogKeepsTheLatestAndCountsTheRestAsLost) {
  Puppet puppet;
  const std::string id = Detach(ProbeF(puppet, {"--backlog", "64K", "-a", "noise=arg0:u32"}));
  puppet.Do("f 25000");
  ASSERT_TRUE(ComesToList(R"("samples":25000)"));
  puppet.Do("name last");
  puppet.Do("f 1");
  const Trace trace = RunJson({"stop", id});
  EXPECT_EQ(trace.summary.at("hits"), 25001);
  EXPECT_GT(trace.summary.at("lost"), 0);
  EXPECT_THAT(trace.err, HasSubstr("Raise --backlog"));
  ASSERT_FALSE(trace.samples.empty());
  EXPECT_EQ(trace.samples.back().comm, "last");
  EXPECT_EQ(trace.CompleteStacks(), trace.samples.size());
}

TEST_F(Sessions, OneWhoseTargetHasExitedIsKeptUntilItHasBeenRead) {
  const Outcome started =
      RunClient({"probe", Program("family") + ":f", "--detach", "--", Program("family")});
  ASSERT_EQ(started.out, "1\n");
  ASSERT_TRUE(ComesToList(R"("state":"ended")"));
  EXPECT_EQ(RunClient({"stop", "1", "-o", "/dev/full"}).status, 1);
  EXPECT_EQ(RunJson({"stop", "1"}).samples.size(), 10);
}

TEST_F(Sessions, StatKeepsItsGrouping) {
  Puppet puppet;
  const std::string id = Detach({"stat", "puppet:f", "-p", puppet.pid_text(), "--by", "comm"});
  puppet.Do("f 1000");
  EXPECT_EQ(Tracer(JsonClient({"attach", id})).Stop().rows.at(0).count, 1000);
  puppet.Do("f 1");
  const Trace trace = RunJson({"stop", id});
  ASSERT_EQ(trace.rows.size(), 1);
  EXPECT_EQ(trace.rows[0].comm, "puppet");
  EXPECT_EQ(trace.rows[0].count, 1001);
}

TEST_F(Sessions, ARecordingGoesOnInTheBackground) {
  Puppet puppet;
  const std::string id =
      Detach({"record", "puppet:f", "-p", puppet.pid_text(), "-o", Path("trace")});
  puppet.Do("f 9");
  EXPECT_EQ(RunClient({"stop", "-q", id}).status, 0);
  const Trace trace = RunJson({"replay", Path("trace")});
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.CompleteStacks(), 9);
}

TEST_F(Sessions, StopAlsoEndsOneThatHasItsOwnClient) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  puppet.Do("f 2");
  EXPECT_THAT(RunClient({"attach", "1"}).err, HasSubstr("belongs to its own client"));
  EXPECT_EQ(RunClient({"stop", "1"}).status, 0);
  EXPECT_EQ(tracer.Wait().samples.size(), 2);
}

TEST_F(Sessions, NeedADaemonThatStays) {
  const Outcome outcome =
      RunCommand({"-u", "PMUD_SOCKET", ClientPath(), "probe", "libc:inet_pton", "--detach"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("sessions need a pmud that stays"));
}

}  // namespace
}  // namespace pmud::test
