// A trace has every call of its targets, and nobody else's.
#include <csignal>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using ::testing::Each;

using Targets = KernelTest;

TEST_F(Targets, TwoClientsOfOneProbeEachSeeTheirOwnProcess) {
  Puppet first;
  Puppet second;
  Puppet bystander;
  Tracer first_tracer(JsonClient(ProbeF(first)));
  Tracer second_tracer(JsonClient(ProbeF(second)));
  first.Do("f 3");
  second.Do("f 5");
  bystander.Do("f 7");
  EXPECT_TRUE(first.IsProbed());
  EXPECT_FALSE(bystander.IsProbed());
  EXPECT_THAT(first_tracer.Stop().HitsByPid(), ElementsAre(Pair(first.pid(), 3)));
  second.Do("f 1");
  EXPECT_THAT(second_tracer.Stop().HitsByPid(), ElementsAre(Pair(second.pid(), 6)));
}

TEST_F(Targets, SeveralPidsCountEachCallOnceAndEndWithTheLastExit) {
  Puppet first;
  Puppet second;
  const pid_t first_pid = first.pid();
  const pid_t second_pid = second.pid();
  Tracer tracer(JsonClient(ProbeF(first, {"-p", second.pid_text(), "-p", first.pid_text()})));
  first.Do("f 3");
  first.Finish();
  second.Do("f 5");
  second.Finish();
  EXPECT_THAT(tracer.Wait().HitsByPid(),
              UnorderedElementsAre(Pair(first_pid, 3), Pair(second_pid, 5)));
}

TEST_F(Targets, FollowHasEveryDescendantAndNobodyElse) {
  Tracer tracer(JsonClient({"probe", Program("family") + ":f", "--follow", "--", "sh", "-c",
                            "read -r go; exec $0 3", Program("family")}));
  RunCommand({Program("family"), "1"});
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.HitsByPid().size(), 1 + 3 + 9 + 27);
  EXPECT_THAT(trace.HitsByPid(), Each(Pair(::testing::_, 10)));
  EXPECT_EQ(trace.CompleteStacks(), trace.samples.size());
  EXPECT_THAT(trace.err, HasSubstr("other processes that run this code pay the trap"));
}

TEST_F(Targets, FollowHasDescendantsThatExistAlready) {
  // The probe is in every process that runs the file, so other tests must not.
  Puppet puppet({OwnProgram("puppet")});
  puppet.Do("fork");
  puppet.Do("fork");
  Tracer tracer(JsonClient({"probe", "puppet:f", "-p", puppet.pid_text(), "--follow"}));
  puppet.Do("f 4");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.CompleteStacks(), 4);
  EXPECT_NE(trace.samples.at(0).pid, puppet.pid());
}

TEST_F(Targets, WithoutFollowTheChildrenAreCountedAsUntraced) {
  const Trace trace = ProbeProgram("family", "f", {"1"});
  EXPECT_EQ(trace.samples.size(), 10);
  EXPECT_EQ(trace.summary.at("untraced_children"), 3);
}

TEST_F(Targets, AnUntracedChildLosesTheBreakpointsThatItInherited) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  puppet.Do("f 2");
  puppet.Do("fork");
  puppet.Do("f 5");
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed(); }));
  EXPECT_EQ(tracer.Stop().samples.size(), 2);
}

TEST_F(Targets, ACommandIsTracedFromItsFirstInstructionAndNotBefore) {
  EXPECT_EQ(ProbeProgram("chain_static", "_start").CompleteStacks(), 1);
  const Trace trace =
      RunJson({"probe", "libc:execve", "libc:read", "libc:exit", "--", Program("chain")});
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("exit", 1)));
}

TEST_F(Targets, ACommandIsTracedAcrossExec) {
  EXPECT_EQ(RunJson({"probe", Program("chain") + ":c", "--", "env", Program("chain"), "4"})
                .CompleteStacks(),
            4);
}

TEST_F(Targets, ACommandsStatusIsPassedOn) {
  const Trace failed = ProbeProgram("chain", "c", {"1", "7"});
  EXPECT_EQ(failed.status, 7);
  EXPECT_EQ(failed.summary.at("command_status"), 7);
  const Trace killed = RunJson({"probe", "libc:kill", "--", "sh", "-c", "kill -9 $$"});
  EXPECT_EQ(killed.status, 128 + SIGKILL);
  EXPECT_EQ(killed.summary.at("command_status"), 128 + SIGKILL);
}

TEST_F(Targets, ACommandInheritsWhatItWouldUntraced) {
  const Words show{"sh", "-c",
                   "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd"};
  const Words limit{"prlimit", "--nofile=500:1000", "env"};
  const Outcome traced =
      RunCommand(limit + Client(Words{"record", "libc:exit", "-o", Path("out"), "--"} + show));
  EXPECT_EQ(traced.out, RunCommand(limit + show).out);
}

TEST_F(Targets, ACommandOutlivesItsTrace) {
  Tracer tracer(
      JsonClient({"probe", Program("puppet") + ":f", "-n", "2", "--", Program("puppet")}));
  tracer.Write("f 5\n");
  tracer.AwaitErr("runs on untraced");
  tracer.Write("plugin " + Program("libfirst.so") + "\n");
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.samples.size(), 2);
  EXPECT_EQ(CountOf(trace.err, "done\n"), 2);
}

TEST_F(Targets, ASignalToTheClientReachesItsCommand) {
  Tracer tracer(JsonClient({"probe", Program("puppet") + ":f", "--", Program("puppet")}));
  tracer.AwaitErr("ready");
  tracer.Signal(SIGTERM);
  tracer.AwaitOut("summary");
  EXPECT_EQ(tracer.Wait().status, 128 + SIGTERM);
}

TEST_F(Targets, ProbesSurviveTheMainThreadsExitAndAnExecByAnotherThread) {
  for (const char* order : {"leave-main-thread", "exec-from-thread"}) {
    SCOPED_TRACE(order);
    Puppet puppet;
    Tracer tracer(JsonClient(ProbeF(puppet)));
    puppet.Do("f 2");
    puppet.Do(order);
    tracer.AwaitErr("placed again");
    puppet.Do("f 3");
    EXPECT_EQ(tracer.Stop().CompleteStacks(), 5);
  }
}

TEST_F(Targets, ExecsByOtherThreadsLoseNoHitUnannounced) {
  const auto count = [&](const char* images, const Words& options) {
    return RunJson(Words{"stat", Program("exec_chain") + ":hit"} + options +
                   Words{"--", Program("exec_chain"), images});
  };
  const Trace trace = count("500", {});
  EXPECT_GT(trace.summary.at("hits"), 1);
  EXPECT_THAT(trace.err, ::testing::ContainsRegex("exec.* Calls in the [0-9.]+.?s between may be"));
  EXPECT_EQ(count("50", {"--follow"}).summary.at("hits"), 50);
}

TEST_F(Targets, AGapAtTheVeryEndOfATraceIsAnnounced) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  daemon().Signal(SIGSTOP);
  puppet.Do("exec-from-thread");
  puppet.Do("f 3");
  tracer.Signal(SIGINT);
  puppet.Finish();
  daemon().Signal(SIGCONT);
  EXPECT_THAT(tracer.Wait().err, HasSubstr("between may be missing"));
}

TEST_F(Targets, AProcessWhoseMainThreadHasExitedCanBeProbed) {
  Puppet puppet;
  puppet.Do("leave-main-thread");
  ASSERT_TRUE(Eventually([&] { return StatusHas(puppet.pid(), "zombie"); }));
  Tracer tracer(JsonClient(ProbeF(puppet)));
  puppet.Do("f 3");
  EXPECT_EQ(tracer.Stop().CompleteStacks(), 3);
}

TEST_F(Targets, AProcessInANestedPidNamespaceHasThePidThatWeSee) {
  Puppet outer({"unshare", "--pid", "--fork", Program("puppet")});
  const std::string inner = ReadWhole(fmt::format("/proc/{0}/task/{0}/children", outer.pid()));
  Tracer tracer(JsonClient({"probe", "puppet:f", "-p", inner}));
  outer.Do("f 2");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByPid(), ElementsAre(Pair(std::stoul(inner), 2)));
  EXPECT_EQ(trace.CompleteStacks(), 2);
}

TEST_F(Targets, ALibraryNameMeansTheCopyThatTheTargetUses) {
  const std::string copy = CopyIn(kLibc, "libc.so.6");
  const Words with_copy{"LD_LIBRARY_PATH=" + Path("")};
  const Trace started = ParseTrace(
      RunCommand(with_copy + JsonClient({"probe", "libc:exit", "--", Program("chain")})));
  EXPECT_EQ(started.samples.at(0).stack.at(0).module, copy);

  Puppet puppet(with_copy + Words{Program("puppet")});
  Tracer tracer(JsonClient({"probe", "libc:exit", "-p", puppet.pid_text()}));
  puppet.Finish();
  EXPECT_EQ(tracer.Wait().samples.at(0).stack.at(0).module, copy);
}

TEST_F(Targets, FollowHasTheCopyThatReplacedTheTargetsOwn) {
  Puppet puppet({CopyIn(Program("puppet"), "server")});
  RunCommand({"mv", CopyIn(Program("puppet"), "upgrade"), Path("server")});
  Tracer tracer(JsonClient({"probe", "server:f", "-p", puppet.pid_text(), "--follow"}));
  puppet.Do("f 2");
  puppet.Do("fork");
  puppet.Do("exec " + Path("server"));
  puppet.Do("f 3");
  EXPECT_EQ(tracer.Stop().CompleteStacks(), 5);
}

TEST_F(Targets, TwoContainersOfOneImageCountEachCallOnce) {
  RunCommand({"mkdir", Path("image"), Path("empty"), Path("root")});
  CopyIn(Program("puppet"), "image/puppet");
  const Words container{
      "unshare",
      "--mount",
      "sh",
      "-c",
      "cd $0 && mount -t overlay -o lowerdir=image:empty layers root && exec root/puppet",
      Path("")};
  Puppet first(container);
  Puppet second(container);
  Tracer tracer(JsonClient({"probe", "puppet:f", "-p", first.pid_text(), "-p", second.pid_text()}));
  first.Do("f 2");
  second.Do("f 3");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByPid(), ElementsAre(Pair(first.pid(), 2), Pair(second.pid(), 3)));
  EXPECT_EQ(trace.CompleteStacks(), 5);
}

TEST_F(Targets, ProbesSurviveAnExecOfAProgramThatCannotBeRead) {
  // The kernel treats that as it does a setuid program.
  const std::string program = CopyIn(Program("puppet"), "hidden");
  Puppet puppet(AsNobody({program}));
  Tracer tracer(JsonClient({"probe", program + ":f", "-p", puppet.pid_text()}));
  RunCommand({"chmod", "711", program});
  puppet.Do("exec " + program);
  if (!RunsWithFast() && !UsesUprobeMulti()) tracer.AwaitErr("placed again");
  puppet.Do("f 3");
  EXPECT_EQ(tracer.Stop().samples.size(), 3);
}

TEST_F(Targets, AFileThatTheTargetDoesNotUseGetsANotice) {
  const Trace trace = RunJson({"probe", "libc:malloc", "--", Program("chain_static")});
  EXPECT_THAT(trace.err, HasSubstr("the target does not use libc"));
  EXPECT_EQ(CountOf(trace.err, "sum "), 1) << "looking for its libraries must not run it";
}

TEST_F(Targets, ADurationEndsTheTrace) {
  Puppet puppet;
  EXPECT_EQ(RunJson(ProbeF(puppet, {"-d", "50ms"})).status, 0);
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed(); }));
}

}  // namespace
}  // namespace pmud::test
