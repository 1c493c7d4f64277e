// The daemon's life, its socket and its symbolizer: nothing that a client or a file does brings it
// down, and nothing is left behind.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "common/os/process.h"
#include "tests/harness/fallback.h"
#include "tests/harness/protocol.h"

namespace pmud::test {
namespace {

namespace fs = std::filesystem;

class Daemon : public KernelTest {
 protected:
  std::string SymbolizerPid() {
    const std::string children =
        ReadWhole(fmt::format("/proc/{0}/task/{0}/children", daemon().pid()));
    return children.substr(0, children.find(' '));
  }

  ptrdiff_t OpenDescriptors() {
    return std::distance(fs::directory_iterator("/proc/" + daemon().pid_text() + "/fd"), {});
  }
};

TEST_F(Daemon, AKilledClientLeavesNoProbeAndNoDescriptor) {
  ProbeProgram("chain", "c");
  Puppet puppet;
  const auto is_idle = [&] {
    return CountOf(RunCommand({"ls", "-l", "/proc/" + daemon().pid_text() + "/fd"}).out, "bpf") ==
           0;
  };
  ASSERT_TRUE(Eventually(is_idle));
  const ptrdiff_t before = OpenDescriptors();
  Tracer tracer(JsonClient(ProbeF(puppet)));
  ASSERT_TRUE(puppet.IsProbed());
  tracer.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed() && OpenDescriptors() <= before; }));
}

TEST_F(Daemon, AKilledDaemonLeavesNoProbeAndItsSocketCanBeReused) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  EndDaemon(SIGKILL);
  const Outcome client = tracer.Finish();
  EXPECT_EQ(client.status, 1);
  EXPECT_THAT(client.err, HasSubstr("lost the daemon"));
  EXPECT_TRUE(Eventually([&] { return !puppet.IsProbed(); }));
  StartDaemon();
  EXPECT_EQ(ProbeProgram("chain", "c").samples.size(), 1);
}

TEST_F(Daemon, SigtermEndsEverySessionWithItsSummary) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  Channel silent = Connect(socket_path());
  daemon().Signal(SIGHUP);
  puppet.Do("f 5");
  EXPECT_EQ(EndDaemon(SIGTERM).status, 0);
  EXPECT_FALSE(puppet.IsProbed());
  EXPECT_FALSE(fs::exists(socket_path()));
  const Trace trace = tracer.Wait();
  EXPECT_EQ(trace.status, 0);
  EXPECT_EQ(trace.samples.size(), 5);
}

TEST_F(Daemon, TakesNeitherALiveSocketNorAnotherFile) {
  EXPECT_THAT(RunCommand({DaemonPath(), "--socket", socket_path()}).err,
              HasSubstr("already listens"));
  WriteWhole(Path("precious"), "data");
  EXPECT_EQ(RunCommand({DaemonPath(), "--socket", Path("precious")}).status, 1);
  EXPECT_EQ(ReadWhole(Path("precious")), "data");
  EXPECT_EQ(ProbeProgram("chain", "c").samples.size(), 1);
}

TEST_F(Daemon, ServesManyClientsAtOnce) {
  Puppet puppet;
  std::vector<std::unique_ptr<Tracer>> tracers(12);
  for (auto& tracer : tracers)
    tracer = std::make_unique<Tracer>(JsonClient(ProbeF(puppet, {"--buffer", "4M"})));
  puppet.Do("f 100");
  puppet.Finish();
  for (auto& tracer : tracers) EXPECT_EQ(tracer->Wait().CompleteStacks(), 100);
}

TEST_F(Daemon, AllocatesNothingForASample) {
  constexpr uint64_t kCalls = 100'000;
  Puppet puppet;
  Tracer recorder(Client({"record", "puppet:f", "-p", puppet.pid_text(), "-o", Path("trace")}));
  Tracer watcher({"-u", "PMUD_SOCKET", ClientPath(), "stat", "libc:malloc", "libc:sendmsg", "-p",
                  daemon().pid_text(), "--format", "json"});
  puppet.Do(fmt::format("f {}", kCalls));
  puppet.Finish();
  EXPECT_THAT(recorder.Finish().err, HasSubstr("100,000 samples"));
  std::map<std::string, uint64_t> calls = watcher.Stop().HitsByFunction();
  ASSERT_GT(calls["sendmsg"], kCalls / 8192);
  // Each packet and each tick allocates, and a slow machine has many of those.
  EXPECT_LT(calls["malloc"], kCalls / 2);
}

TEST_F(Daemon, IsStartedPrivatelyWhenNoneRuns) {
  const Trace trace =
      ParseTrace(RunCommand({"-u", "PMUD_SOCKET", ClientPath(), "probe", Program("chain") + ":c",
                             "--format", "json", "--", Program("chain")}));
  EXPECT_EQ(trace.CompleteStacks(), 1);
  EXPECT_FALSE(fs::exists(kDefaultSocketPath));
  EXPECT_TRUE(Eventually([] {
    return RunCommand({"pgrep", "-f", "^pmud --private"}).status == 1;
  }));
}

TEST_F(Daemon, RefusesAnyoneButRootEvenThroughAnOpenSocket) {
  const Words probe = AsNobody(
      {CopyIn(ClientPath(), "pmuclient"), "--socket", socket_path(), "probe", "libc:malloc"});
  EXPECT_THAT(RunCommand(probe).err, HasSubstr("only root may use the pmud at"));
  chmod(socket_path().c_str(), 0666);
  const Outcome outcome = RunCommand(probe);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("only root may use pmud, and you are uid 65534"));
}

TEST_F(Daemon, AnswersANewerClientInItsOwnVersion) {
  Channel channel = Connect(socket_path());
  EXPECT_EQ(Greet(channel, kProtocolVersion + 5).hello().protocol_version(), kProtocolVersion);
  EXPECT_THAT(Exchange(channel, pb::Request()).error(), HasSubstr("Is the client newer?"));
}

TEST_F(Daemon, RefusesBadRequestsAndGoesOn) {
  const Fd program = *OpenRegularFile(Program("chain"));
  const Fd folder(open("/", O_RDONLY | O_CLOEXEC));
  const auto refusal = [&](const std::function<void(pb::TraceRequest&)>& spoil) {
    pb::Request request = TraceOf("c");
    spoil(*request.mutable_trace());
    Channel channel = Connect(socket_path());
    Greet(channel);
    return Exchange(channel, request, {program.get(), folder.get()}).error();
  };
  const auto use_descriptor = [](uint32_t number) {
    return [number](pb::TraceRequest& trace) {
      trace.mutable_specs(0)->mutable_files(0)->set_descriptor(number);
    };
  };
  EXPECT_EQ(refusal([](pb::TraceRequest&) {}), "");
  EXPECT_THAT(refusal(use_descriptor(1)), HasSubstr("not of a regular file"));
  EXPECT_THAT(refusal(use_descriptor(2)), HasSubstr("but 2 were passed"));
  EXPECT_THAT(refusal([](pb::TraceRequest& trace) { trace.add_targets(); }),
              HasSubstr("not a pidfd"));
  EXPECT_THAT(refusal([](pb::TraceRequest& trace) { trace.set_max_stack(~0U); }),
              HasSubstr("over the limit"));
  EXPECT_THAT(refusal([](pb::TraceRequest& trace) { trace.set_buffer_bytes(~0ULL); }),
              HasSubstr("over the limit"));
  EXPECT_THAT(refusal([](pb::TraceRequest& trace) { trace.clear_specs(); }),
              HasSubstr("needs a SPEC"));
}

TEST_F(Daemon, SurvivesGarbage) {
  Channel oversize = Connect(socket_path());
  pb::Reply reply;
  ASSERT_TRUE(WriteAll(oversize.fd(), "\xff\xff\xff\x7f").ok());
  ASSERT_TRUE(oversize.Receive(reply).ok());
  EXPECT_THAT(reply.error(), HasSubstr("over the limit"));

  Channel half = Connect(socket_path());
  ASSERT_TRUE(WriteAll(half.fd(), std::string("\x10\0\0\0abc", 7)).ok());
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    std::string bytes{static_cast<char>(random() % 40), 0, 0, 0};
    while (bytes.size() < 40) bytes += static_cast<char>(random());
    Channel channel = Connect(socket_path());
    if (i % 2 == 0) Greet(channel);
    ASSERT_TRUE(WriteAll(channel.fd(), bytes).ok());
  }
  EXPECT_EQ(ProbeProgram("chain", "c").samples.size(), 1);
}

TEST_F(Daemon, ParsesFilesInAProcessWithoutPrivileges) {
  ProbeProgram("chain", "c");
  const std::string status = ReadWhole("/proc/" + SymbolizerPid() + "/status");
  EXPECT_THAT(status, HasSubstr("Uid:\t65534\t65534\t65534\t65534"));
  EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000"));
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1"));
  const auto filters = [](pid_t pid) {
    return std::stoi(*ReadStatusField(pid, "Seccomp_filters"));
  };
  EXPECT_EQ(filters(std::stoi(SymbolizerPid())), filters(daemon().pid()) + 1);
  EXPECT_THAT(ReadWhole("/proc/" + SymbolizerPid() + "/maps"), HasSubstr(Program("chain")));
  EXPECT_THAT(ReadWhole("/proc/" + daemon().pid_text() + "/maps"),
              Not(HasSubstr(Program("chain"))));
}

TEST_F(Daemon, ReplacesASymbolizerThatDiedBetweenQuestions) {
  Puppet puppet;
  Tracer tracer(JsonClient(ProbeF(puppet)));
  const pid_t symbolizer = std::stoi(SymbolizerPid());
  kill(symbolizer, SIGKILL);
  ASSERT_TRUE(Eventually([&] { return StatusHas(symbolizer, "zombie"); }));
  puppet.Do("f 1");
  EXPECT_THAT(tracer.Stop().samples.at(0).Functions(), Contains("main"));
}

TEST_F(Daemon, SurvivesDamagedFiles) {
  const std::string whole = ReadWhole(Program("inlined"));
  std::mt19937 random(2);
  for (int i = 0; i < 40; ++i) {
    std::string damaged = i % 4 == 0 ? whole.substr(0, random() % whole.size()) : whole;
    // The headers are at the two ends.
    for (int k = 0; k < 30 && !damaged.empty(); ++k) {
      const size_t at = random() % std::min<size_t>(damaged.size(), 3000);
      damaged[k % 2 == 0 ? at : damaged.size() - 1 - at] = static_cast<char>(random());
    }
    WriteWhole(Path("damaged"), damaged);
    EXPECT_LE(RunClient({"list", Path("damaged")}).status, 1);
  }
  EXPECT_EQ(ProbeProgram("inlined", "leaf").CompleteStacks(), 1);
}

TEST_F(Daemon, DoctorTriesEachFeature) {
  const Outcome outcome = RunClient({"doctor"});
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  for (const char* feature :
       {"daemon", "probes", "software counters", "whole calls", "stacks", "symbols"}) {
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("ok       {} ", feature)));
  }
  EXPECT_EQ(CountOf(outcome.out, "ok       BPF features "), UsesFallbackBpf() ? 0 : 1);
  const Outcome powerless =
      RunCommand({"-u", "PMUD_SOCKET", "setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon",
                  ClientPath(), "doctor"});
  EXPECT_EQ(powerless.status, 1);
  EXPECT_THAT(powerless.out, HasSubstr("may not load BPF programs"));
}

}  // namespace
}  // namespace pmud::test
