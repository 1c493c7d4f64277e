// Members of the allowed group reach their own processes and files, and nobody else's.
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/os/process.h"
#include "tests/harness/protocol.h"
#include "tests/kernel/why_fixture.h"

namespace pmud::test {
namespace {

constexpr gid_t kGroup = 4200;
constexpr uid_t kAnn = 4201;
constexpr uid_t kBob = 4202;

class Members : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    CopyIn(ClientPath(), "pmuclient");
    CopyIn(Program("puppet"), "puppet");
    Configure("");
  }

  void Configure(const std::string& config) {
    WriteWhole(Path("config"), config);
    StartDaemon({"--allow-group", std::to_string(kGroup), "--config", Path("config")});
  }

  static Words As(uid_t uid, const Words& command) {
    return Words{"-C",
                 "/",
                 "setpriv",
                 fmt::format("--reuid={}", uid),
                 fmt::format("--regid={}", uid),
                 fmt::format("--groups={}", kGroup)} +
           command;
  }

  Words ClientOf(uid_t uid, const Words& arguments) const {
    return As(uid, Words{Path("pmuclient"), "--socket", socket_path(), arguments.front(),
                         "--format", "json"} +
                       Words(arguments.begin() + 1, arguments.end()));
  }

  Words AnnProbes(const Puppet& puppet, const Words& options = {}) const {
    return ClientOf(kAnn, Words{"probe", Path("puppet") + ":f", "-p", puppet.pid_text()} + options);
  }

  Words AnnCleans(const Puppet& puppet) const {
    return As(kAnn, {Path("pmuclient"), "--socket", socket_path(), "clean", puppet.pid_text()});
  }

  Channel ConnectAs(uid_t uid) const {
    EXPECT_EQ(setgroups(1, &kGroup), 0);
    EXPECT_EQ(setegid(uid), 0);
    EXPECT_EQ(seteuid(uid), 0);
    Channel channel = Connect(socket_path());
    EXPECT_EQ(seteuid(0), 0);
    EXPECT_EQ(setegid(0) | setgroups(0, nullptr), 0);
    return channel;
  }
};

TEST_F(Members, ReachAFileInMemoryWhileItsProcessKeepsItOpen) {
  CopyIn(Program("in_memory"), "in_memory");
  CopyIn(Program("libshop_marker.so"), "marker.so");
  const auto with = [&](const char* descriptor) {
    return As(kAnn, {Path("in_memory"), descriptor, "libshop.so", Path("marker.so")});
  };
  Puppet keeps(with("keep"));
  Tracer tracer(ClientOf(kAnn, {"probe", "libshop:usdt:shop:order", "-p", keeps.pid_text()}));
  keeps.Do("7");
  EXPECT_THAT(tracer.Stop().Calls(), ElementsAre("usdt:shop:order(7)"));

  Puppet closes(with("close"));
  EXPECT_THAT(RunCommand(ClientOf(kAnn, {"stat", "libshop:order", "-p", closes.pid_text()})).err,
              ::testing::AllOf(HasSubstr("has closed"), HasSubstr("with sudo")));
}

TEST_F(Members, TraceTheirOwnCommandsAndEachSessionIsAudited) {
  const std::string calls = CopyIn(Program("family"), "family");
  const Trace trace =
      ParseTrace(RunCommand(ClientOf(kAnn, {"probe", calls + ":f", "-r", "--", calls})));
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.CompleteStacks(), 10);
  EXPECT_EQ(trace.samples.at(0).ended, "return");
  daemon().AwaitErr("audit: session=1 began uid=4201 ");
  EXPECT_THAT(daemon().AwaitErr("\n"), HasSubstr(calls + ":f"));
  daemon().AwaitErr("audit: session=1 ended uid=4201 hits=10 samples=10 lost=0\n");
}

TEST_F(Members, OthersAreRefusedEvenThroughAnOpenSocket) {
  const Words probe =
      AsNobody({Path("pmuclient"), "--socket", socket_path(), "probe", "libc:malloc"});
  EXPECT_THAT(RunCommand(probe).err, HasSubstr("only root and members of the group 4200"));
  chmod(socket_path().c_str(), 0666);
  const Outcome outcome = RunCommand(probe);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("may use pmud, and you are uid 65534"));
  daemon().AwaitErr("audit: refused uid=65534");
}

TEST_F(Members, SeeOfAnothersWakerOnlyThatThereWasOne) {
  SKIP_WITH_FALLBACK_BPF("--why");
  const std::string waits = CopyIn(Program("waits"), "waits");
  ASSERT_EQ(mkfifo(Path("fifo").c_str(), 0666) | chmod(Path("fifo").c_str(), 0666), 0);
  for (const char* engine : {"uprobe", "patch"}) {
    Puppet program(As(kAnn, {waits, Path("fifo")}));
    Tracer tracer(ClientOf(
        kAnn, {"probe", "--why", "--engine", engine, waits + ":handle", "-p", program.pid_text()}));
    std::vector<Json> wakers;
    for (const uid_t owner : {uid_t{0}, kBob, kAnn}) {
      Puppet waker(
          As(owner, {CopyIn(waits, fmt::format("{}-of-{}", engine, owner)), Path("fifo")}));
      program.Write("fifo\n");
      program.AwaitOut("waiting\n");
      waker.Do("wake " + program.pid_text());
      program.AwaitOut("\n");
      const Json wait = LongestWait(Json::parse(tracer.AwaitOut("\n")).at("why"), "pipe");
      EXPECT_THAT(FunctionsOf(wait.at("kernel_stack")), Contains(HasSubstr("pipe")));
      EXPECT_THAT(wait.at("kernel_stack").dump(), Not(testing::ContainsRegex("0x|ffff")));
      wakers.push_back(wait.at("waker"));
    }
    EXPECT_EQ(wakers[0], Json({{"hidden", true}}));
    EXPECT_EQ(wakers[1], Json({{"hidden", true}}));
    EXPECT_THAT(FunctionsOf(wakers[2].at("stack")), Contains("reply"));
  }
}

TEST_F(Members, AreRefusedAnothersProcess) {
  const Fd file = *OpenRegularFile(Path("puppet"));
  for (const uid_t owner : {uid_t{0}, kBob, kAnn}) {
    Puppet puppet(As(owner, {Path("puppet")}));
    const Fd pidfd = *OpenPidfd(puppet.pid());
    pb::Request request = TraceOf("f");
    request.mutable_trace()->add_targets()->set_descriptor(1);
    Channel channel = ConnectAs(kAnn);
    Greet(channel);
    const std::string error = Exchange(channel, request, {file.get(), pidfd.get()}).error();
    EXPECT_EQ(puppet.IsProbed(), owner == kAnn) << error;
    if (owner == kAnn) continue;
    EXPECT_THAT(error, HasSubstr("only processes that you could ptrace"));
    const Outcome outcome = RunCommand(AnnProbes(puppet));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("sudo"));
  }
}

TEST_F(Members, WithNoTargetOnlyTheirOwnProcessesTrap) {
  Puppet own(As(kAnn, {Path("puppet")}));
  Puppet bobs(As(kBob, {Path("puppet")}));
  Puppet roots({Path("puppet")});
  Tracer tracer(ClientOf(kAnn, {"probe", Path("puppet") + ":f"}));
  Puppet later(As(kAnn, {Path("puppet")}));
  ASSERT_TRUE(Eventually([&] { return later.IsProbed(); }));
  EXPECT_FALSE(bobs.IsProbed() || roots.IsProbed());
  for (Puppet* puppet : {&own, &bobs, &roots, &later}) puppet->Do("f 3");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByPid(), UnorderedElementsAre(Pair(own.pid(), 3), Pair(later.pid(), 3)));
  EXPECT_GE(trace.summary.at("late_processes"), 1);
}

TEST_F(Members, FollowChildrenWithoutTrappingOthers) {
  Puppet own(As(kAnn, {Path("puppet")}));
  Puppet bobs(As(kBob, {Path("puppet")}));
  Tracer tracer(AnnProbes(own, {"--follow"}));
  own.Do("fork");
  // A fresh image has no breakpoint of its parent's.
  own.Do("exec " + Path("puppet"));
  ASSERT_TRUE(Eventually([&] { return own.IsProbed(); }));
  own.Do("f 4");
  EXPECT_FALSE(bobs.IsProbed());
  own.Finish();
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.samples.size(), 4);
  EXPECT_EQ(trace.summary.at("late_processes"), 1);
}

TEST_F(Members, NoProbeSurvivesIntoASetuidProgram) {
  Shell("cp puppet privileged; chmod u+s privileged");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  Tracer tracer(AnnProbes(puppet, {Path("privileged") + ":f"}));
  puppet.Do("f 2");
  puppet.Do("exec " + Path("privileged"));
  ASSERT_EQ(*ReadStatusField(puppet.pid(), "Uid"), "4201\t0\t0\t0");
  puppet.Do("f 5");
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed(); }));
  EXPECT_EQ(tracer.Stop().summary.at("hits"), 2);
  EXPECT_EQ(RunCommand(AnnProbes(puppet)).status, 1);
}

bool HasAgent(pid_t pid) {
  const std::string mappings = ReadWhole(fmt::format("/proc/{}/maps", pid));
  return CountOf(mappings, "/dev/zero") + CountOf(mappings, "bpf-map") +
             CountOf(mappings, "pmud-gate") >
         0;
}

TEST_F(Members, PatchTheirOwnProcessAndNoOthers) {
  Puppet own(As(kAnn, {Path("puppet")}));
  Tracer tracer(AnnProbes(own, {"--fast", "-r", "-a", "arg0", "-e", "task-clock"}));
  own.Do("f 7");
  EXPECT_TRUE(HasAgent(own.pid()));
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("engines/patch/hits"), 7) << trace.err;
  EXPECT_EQ(trace.CompleteStacks(), 7);
  EXPECT_FALSE(HasAgent(own.pid()));

  Puppet others(As(kBob, {Path("puppet")}));
  EXPECT_THAT(RunCommand(AnnCleans(others)).err, HasSubstr("only processes that you could ptrace"));
  EXPECT_EQ(RunCommand(AnnProbes(others, {"--fast"})).status, 1);
  // The client gives up by itself, so this asks the daemon without it.
  const Fd file = *OpenRegularFile(Path("puppet"));
  const Fd pidfd = *OpenPidfd(others.pid());
  pb::Request request = TraceOf("f");
  request.mutable_trace()->set_engine(pb::ENGINE_PATCH);
  request.mutable_trace()->add_targets()->set_descriptor(1);
  Channel channel = ConnectAs(kAnn);
  Greet(channel);
  EXPECT_THAT(Exchange(channel, request, {file.get(), pidfd.get()}).error(),
              HasSubstr("only processes that you could ptrace"));
  EXPECT_FALSE(HasAgent(others.pid()));
}

TEST_F(Members, NoPatchSurvivesIntoASetuidProgram) {
  Shell("cp puppet privileged; chmod u+s privileged");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  Tracer tracer(AnnProbes(puppet, {"--fast", Path("privileged") + ":f"}));
  puppet.Do("f 2");
  puppet.Do("exec " + Path("privileged"));
  ASSERT_EQ(*ReadStatusField(puppet.pid(), "Uid"), "4201\t0\t0\t0");
  puppet.Do("f 5");
  EXPECT_FALSE(HasAgent(puppet.pid()));
  EXPECT_EQ(*ReadStatusField(puppet.pid(), "TracerPid"), "0");
  const Trace trace = tracer.Stop();
  EXPECT_EQ(trace.summary.at("hits"), 2);
  EXPECT_EQ(trace.summary.at("engines/patch/hits"), 2);
  EXPECT_THAT(trace.err, HasSubstr("a program that is privileged"));
}

TEST_F(Members, PatchesCountAgainstTheirQuotasAndAreTheirsToClean) {
  Puppet first(As(kAnn, {Path("puppet")}));
  Puppet second(As(kAnn, {Path("puppet")}));
  Configure("[quotas]\nprobes = 1\n");
  const Outcome refused = RunCommand(AnnProbes(first, {"--fast", "-p", second.pid_text()}));
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("quota"));
  EXPECT_FALSE(HasAgent(first.pid()));

  Configure("");
  Tracer tracer(AnnProbes(first, {"--fast"}));
  EndDaemon(SIGKILL);
  Configure("");
  EXPECT_TRUE(HasAgent(first.pid()));
  EXPECT_EQ(RunCommand(AnnCleans(first)).status, 0);
  EXPECT_FALSE(HasAgent(first.pid()));
}

TEST_F(Members, NoProbePassesToAReusedPid) {
  Puppet staying(As(kAnn, {Path("puppet")}));
  Puppet leaving(As(kAnn, {Path("puppet")}));
  const pid_t pid = leaving.pid();
  Tracer tracer(AnnProbes(staying, {"-p", leaving.pid_text()}));
  leaving.Do("f 1");
  leaving.Finish();
  std::optional<Puppet> successor;
  ASSERT_TRUE(Eventually([&] {
    WriteWhole("/proc/sys/kernel/ns_last_pid", std::to_string(pid - 1));
    return successor.emplace(Words{Path("puppet")}).pid() == pid;
  }));
  successor->Do("f 10");
  EXPECT_FALSE(successor->IsProbed());
  EXPECT_EQ(tracer.Stop().summary.at("hits"), 1);
}

TEST_F(Members, LearnNothingOfAFileThatTheyCannotOpen) {
  Shell("cp puppet secret; chmod 700 secret");
  const Fd handle(open(Path("secret").c_str(), O_PATH | O_CLOEXEC));
  Channel channel = ConnectAs(kAnn);
  Greet(channel);
  EXPECT_THAT(Exchange(channel, TraceOf("f"), {handle.get()}).error(),
              HasSubstr("open for reading"));

  const std::string jit = CopyIn(Program("jit"), "jit");
  for (const bool is_secret : {false, true}) {
    Child program(As(kAnn, {"sh", "-c", "echo ready; read line; exec $0", jit}));
    program.AwaitOut("ready");
    const std::string map = fmt::format("/tmp/perf-{}.map", program.pid());
    WriteWhole(map, "");
    ASSERT_EQ(chown(map.c_str(), kAnn, kAnn) | chmod(map.c_str(), is_secret ? 0200 : 0600), 0);
    Tracer tracer(ClientOf(kAnn, {"probe", jit + ":leaf", "-n", "1", "-p", program.pid_text()}));
    program.Write("\n");
    EXPECT_EQ(tracer.Wait().samples.at(0).Functions().at(1), is_secret ? "" : "inner");
    program.Finish();
  }
}

#ifdef __x86_64__
TEST_F(Members, CannotPlaceAProbeInsideAnInstructionWithTheirOwnDebugFile) {
  // An immediate whose bytes read as a whole function, and code that only the debug file knows.
  WriteWhole(Path("whole.c"), R"(
    __attribute__((noipa)) long whole(void) { return 0x7090909090c35d55; }
    int main(void) { return whole() != 0x7090909090c35d55; }
    asm(".text; .byte 6, 6, 6; .type first, @function; first: ret; .type second, @function; second: ret");)");
  Shell(R"sh(gcc -O2 -g -fcf-protection=none whole.c -o whole
    inside=$((0x$(nm whole | sed -n 's/ T whole//p') + 2 - 0x$(objdump -h whole | awk '$2 == ".text" { print $4 }')))
    objcopy --only-keep-debug --add-symbol liar=.text:$inside,function,global whole whole.debug
    objcopy --strip-all --add-gnu-debuglink=whole.debug whole)sh");
  const auto probe = [&](const std::string& function) {
    return RunCommand(
        ClientOf(kAnn, {"probe", Path("whole") + ":" + function, "--", Path("whole")}));
  };
  EXPECT_EQ(ParseTrace(probe("whole")).samples.size(), 1);
  EXPECT_THAT(probe("liar").err, HasSubstr("A probe there could corrupt the program"));
  EXPECT_THAT(probe("second").err, HasSubstr("only root may rely on a debug file"));
  EXPECT_EQ(RunClient({"stat", Path("whole") + ":second", "--", Path("whole")}).status, 0);
}
#endif

TEST_F(Members, SeeAndStopOnlyTheirOwnSessions) {
  Puppet puppet(As(kAnn, {Path("puppet")}));
  ASSERT_EQ(RunCommand(AnnProbes(puppet, {"--detach"})).out, "1\n");
  puppet.Do("f 2");
  EXPECT_EQ(RunCommand(ClientOf(kBob, {"sessions"})).out, "");
  for (const char* command : {"attach", "stop"})
    EXPECT_THAT(RunCommand(ClientOf(kBob, {command, "1"})).err,
                HasSubstr("there is no session 1."));
  EXPECT_THAT(RunCommand(JsonClient({"sessions"})).out, HasSubstr(R"("uid":4201)"));
  EXPECT_EQ(ParseTrace(RunCommand(ClientOf(kAnn, {"stop", "1"}))).samples.size(), 2);
}

TEST_F(Members, EachHasQuotasOfTheirOwn) {
  Configure("[quotas]\nsessions = 1\nprobes = 1\nmemory = '8M'\n");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  const Words small{"--buffer", "4M"};
  EXPECT_THAT(RunCommand(AnnProbes(puppet, {"--buffer", "16M"})).err, HasSubstr("quotas.memory"));
  EXPECT_THAT(RunCommand(AnnProbes(puppet, small + Words{Path("puppet") + ":g"})).err,
              HasSubstr("quotas.probes"));
  Tracer first(AnnProbes(puppet, small));
  EXPECT_THAT(RunCommand(AnnProbes(puppet, small)).err, HasSubstr("quotas.sessions"));
  Tracer bobs(ClientOf(kBob, Words{"probe", Path("puppet") + ":f"} + small));
  first.Stop();
  EXPECT_TRUE(Eventually([&] {
    return RunCommand(AnnProbes(puppet, small + Words{"-d", "1ms"})).status == 0;
  }));
}

TEST_F(Members, TheKernelsTablesCountAgainstAQuota) {
  Configure("[quotas]\ntables = '1M'\n");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  const Words count = ClientOf(kAnn, {"stat", Path("puppet") + ":f", "-p", puppet.pid_text()});
  EXPECT_THAT(RunCommand(count).err, HasSubstr("quotas.tables"));

  // The fallback also has a table of threads.
  Configure(fmt::format("[quotas]\ntables = '{}M'\n", UsesFallbackBpf() ? 16 : 8));
  EXPECT_THAT(RunCommand(count + Words{"-r"}).err, HasSubstr("quotas.tables"));
  Tracer first(count);
  EXPECT_THAT(RunCommand(count).err, HasSubstr("quotas.tables"));
  first.Stop();
  EXPECT_TRUE(Eventually([&] { return RunCommand(count + Words{"-d", "1ms"}).status == 0; }));
}

TEST_F(Members, HardwareCountersCountAgainstAQuota) {
  Configure("[quotas]\ncounters = 1\n");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  const auto count = [&](const char* events) {
    return RunCommand(AnnProbes(puppet, {"-d", "1ms", "-e", events}));
  };
  EXPECT_THAT(count("cycles,instructions").err, HasSubstr("quota of 1 hardware counter."));
  EXPECT_THAT(count("cycles,page-faults").err, Not(HasSubstr("quota")));
  EXPECT_EQ(RunCommand(AnnProbes(puppet, {"-d", "1ms"})).status, 0);
}

TEST_F(Members, TracingGoesOnAfterManyExecsByOtherThreads) {
  Puppet puppet(As(kAnn, {Path("puppet")}));
  Tracer tracer(AnnProbes(puppet));
  for (int i = 0; i < 25; ++i) puppet.Do("exec-from-thread");
  ASSERT_TRUE(Eventually([&] { return puppet.IsProbed(); }));
  tracer.AwaitErr("between may be missing");
}

TEST_F(Members, ATouchOfAnothersFileLeavesItsProbesAndAnOverwriteDoesNot) {
  Shell("cp " + Program("libfirst.so") + " plugin.so");
  Puppet puppet(As(kAnn, {Path("puppet")}));
  Tracer tracer(AnnProbes(puppet, {Path("plugin.so") + ":in_first"}));
  Shell("touch plugin.so puppet");
  puppet.Do("plugin " + Path("plugin.so"));
  tracer.AwaitOut("\n");
  Shell("cp " + Program("libother.so") + " plugin.so");
  EXPECT_THAT(tracer.AwaitErr("being overwritten"), HasSubstr("plugin.so"));
  puppet.Do("f 1");
  const Trace trace = tracer.Stop();
  EXPECT_THAT(trace.HitsByFunction(), ElementsAre(Pair("f", 2), Pair("in_first", 1)));
  EXPECT_EQ(CountOf(trace.err, "overwritten"), 1);
}

TEST_F(Members, CannotTakeEveryConnection) {
  Configure("[quotas]\nconnections = 1\n");
  Channel held = ConnectAs(kAnn);
  ASSERT_TRUE(Greet(held).has_hello());
  EXPECT_THAT(RunCommand(ClientOf(kAnn, {"sessions"})).err, HasSubstr("quota of 1 connection."));
  EXPECT_EQ(RunCommand(ClientOf(kBob, {"sessions"})).status, 0);
}

}  // namespace
}  // namespace pmud::test
