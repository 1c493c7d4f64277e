// A probed file may be touched, or opened for writing, and its trace goes on. If it is overwritten,
// no process runs the new code with the old probes.
#include <fcntl.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "tests/harness/wrapped_daemon.h"

namespace pmud::test {
namespace {

class Writers : public WrappedDaemonTest {
 protected:
  void SetUp() override {
    WrappedDaemonTest::SetUp();
    plugin_ = CopyIn(Program("libfirst.so"), "plugin.so");
  }

  Words ProbePlugin(const Puppet& puppet, const Words& options = {}) const {
    return JsonClient(Words{"probe", plugin_ + ":in_first", "-p", puppet.pid_text()} + options);
  }

  // Once `touch` has broken the lease, this is when the daemon has a new one.
  bool LeaseIsWhole() const {
    struct stat file {};
    stat(plugin_.c_str(), &file);
    std::istringstream locks(ReadWhole("/proc/locks"));
    for (std::string line; std::getline(locks, line);) {
      if (CountOf(line, fmt::format(":{} ", file.st_ino)) > 0) return CountOf(line, "ACTIVE") > 0;
    }
    return false;
  }

  std::string plugin_;
};

TEST_F(Writers, ATouchCostsNoHitAndNoFrameOfAnySession) {
  Puppet puppet;
  Tracer hits(ProbePlugin(puppet));
  Tracer calls(ProbePlugin(puppet, {"-r"}));
  for (int i = 0; i < 4; ++i) {
    puppet.Do("plugin " + plugin_);
    Shell("touch plugin.so");
    puppet.Do("plugin " + plugin_);
    ASSERT_TRUE(Eventually([&] { return LeaseIsWhole(); }));
  }
  for (Tracer* tracer : {&hits, &calls}) {
    const Trace trace = tracer->Stop();
    EXPECT_EQ(trace.CompleteStacks(), 8);
    EXPECT_THAT(trace.samples.at(7).FunctionsUpTo("enter"), ElementsAre("in_first", "enter"));
    EXPECT_THAT(trace.err, Not(HasSubstr("the probes out")));
  }
}

// `touch` first opens the file, which is refused, and then sets the times. The daemon may look at
// the file before or after that second step.
TEST_F(Writers, ATouchThatIsSlowToSetTheTimesCostsNoHit) {
  Puppet puppet;
  Tracer tracer(ProbePlugin(puppet));
  const auto set_times = [&] { ASSERT_EQ(utimensat(AT_FDCWD, plugin_.c_str(), nullptr, 0), 0); };
  const auto open_and_let_the_daemon_look = [&] {
    EXPECT_FALSE(Fd(open(plugin_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)).valid());
    ASSERT_TRUE(Eventually([&] { return LeaseIsWhole(); }));
    puppet.Do("plugin " + plugin_);
  };
  // The daemon sees the first touch when it is over, and the second before it has set the times.
  set_times();
  open_and_let_the_daemon_look();
  open_and_let_the_daemon_look();
  set_times();

  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.samples.size(), 2);
  EXPECT_THAT(trace.err, Not(HasSubstr("the probes out")));
}

TEST_F(Writers, TheKernelGoesOnWalkingStacksThroughATouchedFile) {
  Puppet puppet;
  Tracer probing(ProbePlugin(puppet));
  Tracer passing_through(JsonClient(ProbeF(puppet)));
  for (int i = 0; i < 6; ++i) {
    if (i == 2) Shell("touch -d yesterday plugin.so");
    puppet.Do("plugin " + plugin_);
    probing.AwaitOut("\n");
    passing_through.AwaitOut("\n");
  }
  const Trace trace = passing_through.Stop();
  EXPECT_EQ(trace.CompleteStacks(), 6);
  EXPECT_EQ(trace.summary.at("copied_stacks"), 2);
  EXPECT_EQ(probing.Stop().summary.at("copied_stacks"), 1);
}

TEST_F(Writers, ProbesComeBackAfterAWriterThatChangesNothing) {
  Puppet puppet;
  Tracer tracer(ProbePlugin(puppet, {"-r"}));
  const Words writers{": >>plugin.so", "cat " + Program("libfirst.so") + " >plugin.so",
                      "exec 3<>plugin.so; touch -d yesterday plugin.so"};
  for (const std::string& writer : writers) {
    Shell(writer);
    tracer.AwaitErr("is unchanged, so its probes were placed again");
    puppet.Do("plugin " + plugin_);
    tracer.AwaitOut("\n");
  }
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.CompleteStacks(), writers.size());
  EXPECT_THAT(trace.err, Not(HasSubstr("overwritten")));
}

TEST_F(Writers, AWriterThatDoesNotWaitGetsInByTryingAgain) {
  Puppet puppet;
  Tracer tracer(ProbePlugin(puppet));
  EXPECT_TRUE(Eventually(
      [&] { return Fd(open(plugin_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)).valid(); }));
  tracer.AwaitErr("placed again");
}

TEST_F(Writers, AChangeIsFoundThoughTheSizeAndTheTimeAreAsBefore) {
  Puppet puppet;
  Tracer tracer(ProbePlugin(puppet));
  Shell("touch plugin.so");
  ASSERT_TRUE(Eventually([&] { return LeaseIsWhole(); }));
  Shell("sed s/in_first/in_fifth/g plugin.so >new; touch -r plugin.so new; cp -p new plugin.so");
  const Trace trace = tracer.Wait();
  EXPECT_THAT(trace.err, HasSubstr("which is being overwritten"));
  EXPECT_THAT(trace.err, Not(HasSubstr("placed again")));
}

TEST_F(Writers, ACallThatReturnsWhileItsProbesAreOutIsLostAndNotUnwound) {
  const std::string library = CopyIn(kLibc, "libc.so.6");
  Puppet puppet({"LD_LIBRARY_PATH=" + Path(""), Program("puppet")});
  Tracer tracer(JsonClient({"probe", library + ":fgets", "-r", "-p", puppet.pid_text()}));
  const auto obey_and_wait_for_more = [&] {
    puppet.Do("");
    ASSERT_TRUE(Eventually([&] { return StatusHas(puppet.pid(), "sleeping"); }));
  };
  obey_and_wait_for_more();
  {
    const Fd writer(open(library.c_str(), O_WRONLY | O_CLOEXEC));
    obey_and_wait_for_more();
  }
  tracer.AwaitErr("placed again");
  obey_and_wait_for_more();
  obey_and_wait_for_more();
  const Trace trace = tracer.Stop();
  Words endings;
  for (const JsonRecord& sample : trace.samples) endings.push_back(sample.ended);
  EXPECT_THAT(endings, ElementsAre("return", "pending"));
  EXPECT_EQ(trace.summary.at("lost"), 1);
  EXPECT_THAT(trace.err, HasSubstr("may have returned while the probes were out"));
}

TEST_F(Writers, NobodyRunsNewCodeUnderProbesThatOutlastTheLease) {
  if (!Fd(fanotify_init(FAN_CLASS_CONTENT, O_RDONLY)).valid())
    GTEST_SKIP() << "this kernel has no fanotify";
  // The daemon takes the lease to last a second, and so lets the writer in after half of that.
  WriteWhole(Path("seconds"), "1\n");
  StartDaemonUnder(
      {"unshare", "--mount", "sh", "-c",
       R"(mount --bind "$0" /proc/sys/fs/lease-break-time && exec "$@")", Path("seconds")},
      {"--no-uprobe-multi"});
  CopyIn(Program("sum_of_ones"), "program");
  Tracer tracer(JsonClient({"stat", Path("program") + ":add_*"}));
  EXPECT_EQ(RunCommand({Path("program")}).status, 30);
  Shell("cp " + Program("sum_of_twos") + " program");
  const Outcome upgraded = RunCommand({Path("program")});
  EXPECT_EQ(upgraded.status, 60);
  EXPECT_EQ(upgraded.out, "");
  EXPECT_THAT(tracer.Wait().err, HasSubstr("which is being overwritten"));
}

TEST_F(Writers, NoPairOfAKeySpansTheTimeInWhichTheProbesWereOut) {
  Puppet puppet;
  Tracer tracer(ProbePlugin(puppet, {"--until", "puppet:g", "--key", "7"}));
  puppet.Do("plugin " + plugin_);
  Shell("true >>plugin.so");
  tracer.AwaitErr("the probes out");
  puppet.Do("g 1");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.samples.size(), 0);
  EXPECT_EQ(trace.summary.at("lost"), 1);
}

}  // namespace
}  // namespace pmud::test
