// Standing probes and their metrics, through reloads and upgrades.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>

#include "common/os/process.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Standing : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    CopyIn(Program("puppet"), "server");
  }

  std::string Probe(const std::string& function, const std::string& more = "") const {
    return fmt::format("[[probe]]\nname = '{0}'\nspec = '{1}:{0}'\n{2}\n", function, Path("server"),
                       more);
  }

  void Write(const std::string& probes) const {
    WriteWhole(Path("config"), "[metrics]\nlisten = 'localhost:0'\n" + probes);
  }

  void Start(const std::string& probes) {
    Write(probes);
    const std::string log = StartDaemon({"--config", Path("config")});
    const std::string_view before_port = "http://127.0.0.1:";
    port_ = std::stoi(log.substr(log.find(before_port) + before_port.size()));
    daemon().AwaitErr("attached");
  }

  void Reload(const std::string& probes) {
    Write(probes);
    daemon().Signal(SIGHUP);
  }

  Fd Dial() const {
    Fd link(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{AF_INET, htons(port_), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    return link;
  }

  std::string Ask(const std::string& request = "GET /metrics HTTP/1.0\r\n\r\n") const {
    const Fd link = Dial();
    EXPECT_TRUE(WriteAll(link.get(), request).ok());
    return *ReadAll(link.get());
  }

  // Of the one series whose name and labels begin so.
  std::string Value(const std::string& start) const {
    std::string text = Ask();
    if (CountOf(text, '\n' + start) != 1) return text;
    const size_t end = text.find('\n', text.find('\n' + start) + 1);
    const size_t space = text.rfind(' ', end);
    return text.substr(space + 1, end - space - 1);
  }

 private:
  uint16_t port_ = 0;
};

TEST_F(Standing, AScrapeHasEveryCallSoFar) {
  Start(Probe("f", "returns = true\nevents = ['page-faults']"));
  EXPECT_EQ(Value("pmud_calls_total"), "0");
  Puppet server({Path("server")});
  server.Do("f 1234");
  EXPECT_EQ(Value(R"(pmud_calls_total{probe="f",function="f"})"), "1234");
  EXPECT_EQ(Value(R"(pmud_call_duration_seconds_bucket{probe="f",function="f",le="+Inf"})"),
            "1234");
  EXPECT_GT(std::stod(Value("pmud_call_duration_seconds_sum")), 0);
  EXPECT_EQ(Value("pmud_counted_calls_total"), "1234");
  EXPECT_EQ(Value("pmud_lost_calls_total"), "0");
  EXPECT_THAT(RunClient({"stop", "1"}).err, HasSubstr("is a standing probe"));
}

TEST_F(Standing, WithPatchesFindEachProcessAndEachVersion) {
  const auto calls_by = [&](Puppet& server, const char* processes) {
    EXPECT_TRUE(Eventually([&] { return Value("pmud_probe_processes") == processes; }));
    server.Do("f 100");
    EXPECT_FALSE(server.IsProbed());
    return Value("pmud_calls_total");
  };
  Puppet first({Path("server")});
  Start(Probe("f", "engine = 'patch'\nreturns = true\nevents = ['task-clock']"));
  EXPECT_EQ(calls_by(first, "1"), "100");
  Shell("cp server new; mv new server");
  Puppet second({Path("server")});
  EXPECT_EQ(calls_by(second, "2"), "200");
  EXPECT_EQ(Value("pmud_probe_versions"), "2");
  second.Finish();
  EXPECT_EQ(calls_by(first, "1"), "300");
  EXPECT_EQ(Value("pmud_counted_calls_total"), "300");
  EXPECT_EQ(Value("pmud_probe_up"), "1");

  EXPECT_NE(*ReadStatusField(first.pid(), "TracerPid"), "0");
  Reload("");
  EXPECT_TRUE(Eventually([&] { return *ReadStatusField(first.pid(), "TracerPid") == "0"; }));
}

TEST_F(Standing, AChangedProbeWaitsForThePatchesOfTheOldOneToGo) {
  const std::string patch = "engine = 'patch'\n";
  Puppet server({Path("server")});
  Start(Probe("f", patch));
  for (const std::string& more : {patch + "returns = true", patch, std::string()}) {
    Reload(Probe("f", more));
    const std::string log = daemon().AwaitErr("attached to");
    EXPECT_THAT(log, Not(HasSubstr("not attached")));
    server.Do("f 7");
    EXPECT_EQ(Value("pmud_calls_total"), "7") << more;
    const bool has_uprobe = server.IsProbed();
    EXPECT_EQ(has_uprobe, more.empty()) << more << log;
  }
}

TEST_F(Standing, TwoWithPatchesOnOneProcessBothCount) {
  Puppet server({Path("server")});
  Start(Probe("f", "engine = 'patch'") + Probe("g", "engine = 'patch'"));
  EXPECT_TRUE(Eventually([&] {
    return Value(R"(pmud_probe_up{probe="f")") == "1" && Value(R"(pmud_probe_up{probe="g")") == "1";
  }));
  server.Do("f 3");
  server.Do("g 4");
  EXPECT_EQ(Value(R"(pmud_calls_total{probe="f")"), "3");
  EXPECT_EQ(Value(R"(pmud_calls_total{probe="g")"), "4");
}

TEST_F(Standing, AttachAgainAfterAnUpgradeAndKeepTheOldVersionWhileItRuns) {
  Start(Probe("f"));
  Puppet old({Path("server")});
  Shell(fmt::format("cp {} new; mv new server", Program("puppet_with_run_path")));
  daemon().AwaitErr("attached");
  Puppet fresh({Path("server")});
  old.Do("f 1");
  fresh.Do("f 20");
  EXPECT_EQ(Value("pmud_calls_total"), "21");
  EXPECT_EQ(Value("pmud_probe_versions"), "2");
  old.Finish();
  fresh.Finish();
  EXPECT_TRUE(Eventually([&] { return Value("pmud_probe_versions") == "1"; }));

  Shell(fmt::format("cp {} server", Program("puppet")));
  daemon().AwaitErr("attached to");
  Puppet({Path("server")}).Do("f 300");
  EXPECT_EQ(Value("pmud_calls_total"), "321");
}

TEST_F(Standing, WaitForAFileThatIsNotThereYet) {
  Shell("mv server later");
  Start(Probe("f"));
  EXPECT_EQ(Value("pmud_probe_up"), "0");
  Shell("mv later server");
  daemon().AwaitErr("attached to");
  EXPECT_EQ(Value("pmud_probe_up"), "1");
}

TEST_F(Standing, AReloadChangesOnlyWhatChangedAndABadOneNothing) {
  Start(Probe("f"));
  Puppet server({Path("server")});
  server.Do("f 5");
  Reload(Probe("g", "retruns = true"));
  daemon().AwaitErr(
      fmt::format(R"(kept the old config: {}:6: there is no key "retruns")", Path("config")));
  EXPECT_EQ(Value("pmud_config_current"), "0");
  EXPECT_EQ(server.Do("probed"), "f1 g0 done\n");

  Reload(Probe("g") + Probe("f"));
  daemon().AwaitErr("probe g: attached");
  server.Do("f 1");
  EXPECT_EQ(Value(R"(pmud_calls_total{probe="f")"), "6");
  EXPECT_EQ(Value("pmud_config_current"), "1");
  Reload(Probe("g"));
  EXPECT_TRUE(Eventually([&] { return server.Do("probed") == "f0 g1 done\n"; }));
}

TEST_F(Standing, AReloadWorksUnderNohup) {
  // The daemon inherits that the signal is ignored, as it does from nohup.
  const sighandler_t usual = signal(SIGHUP, SIG_IGN);
  Start(Probe("f"));
  signal(SIGHUP, usual);
  Reload(Probe("g"));
  daemon().AwaitErr("probe g: attached");
  EXPECT_EQ(Puppet({Path("server")}).Do("probed").substr(3), "g1 done\n");
}

TEST_F(Standing, LabelsAreBoundedAndStayText) {
  Start(Probe("f", "by = ['comm']\nmax_series = 2"));
  Puppet server({Path("server")});
  for (const char* name : {"a\"} 9\x1b\xff", "b", "c", "d"}) {
    server.Do(fmt::format("name {}", name));
    server.Do("f 3");
    Ask();
  }
  const std::string text = Ask();
  EXPECT_EQ(CountOf(text, "\npmud_calls_total"), 3);
  EXPECT_THAT(text, HasSubstr(R"(comm="a\"} 9\\x1b\\xff"} 3)"));
  EXPECT_THAT(text, HasSubstr(R"x(comm="(other)"} 6)x"));
}

TEST_F(Standing, FilterAndSumCapturedValues) {
  CopyIn(Program("counted"), "server");
  Start(Probe("work", "captures = ['n=arg0:u64']\nfilter = 'n > 5'\nsum = 'n'"));
  ASSERT_EQ(RunCommand({Path("server")}).status, 0);
  EXPECT_EQ(Value("pmud_value_total"), "22222220");
}

TEST_F(Standing, TheEndpointOutlastsSilenceAndGarbage) {
  Start(Probe("f"));
  std::vector<Fd> silent(100);
  for (Fd& link : silent) link = Dial();
  EXPECT_THAT(Ask("\x16\x03\x01 hello\r\n\r\n"), HasSubstr(" 400 "));
  EXPECT_THAT(Ask("GET /../etc/passwd HTTP/1.1\r\n\r\n"), HasSubstr(" 404 "));
  EXPECT_EQ(Value("pmud_probe_up"), "1");
}

TEST_F(Standing, CheckConfigNamesTheLineOfAFunctionThatIsNotThere) {
  const Words check{DaemonPath(), "--check-config", Path("config")};
  Write(Probe("f"));
  EXPECT_THAT(RunCommand(check).out, HasSubstr("is sound: 1 standing probe"));
  Write(Probe("f") + Probe("use_plugni"));
  const Outcome outcome = RunCommand(check);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(Path("config") + ":9: "));
  EXPECT_THAT(outcome.err, HasSubstr("use_plugin"));
}

TEST_F(Standing, IsDownOnlyWhileItsFileIsOpenForWriting) {
  Start(Probe("f"));
  {
    const Fd writer(open(Path("server").c_str(), O_WRONLY | O_CLOEXEC));
    EXPECT_EQ(Value("pmud_probe_up"), "0");
  }
  ASSERT_TRUE(Eventually([&] { return Value("pmud_probe_up") == "1"; }));
  Puppet server({Path("server")});
  server.Do("f 3");
  EXPECT_EQ(Value("pmud_calls_total"), "3");
  EXPECT_EQ(Value("pmud_probe_attachments_total"), "1");
}

}  // namespace
}  // namespace pmud::test
