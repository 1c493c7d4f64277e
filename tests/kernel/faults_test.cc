// Where the system fails or restricts the daemon, a trace is whole, or says what it lacks.
#include <sched.h>
#include <unistd.h>

#include <cerrno>

#include "tests/harness/wrapped_daemon.h"

namespace pmud::test {
namespace {

using Faults = WrappedDaemonTest;

TEST_F(Faults, WithoutOpenat2PerfMapsAndDebugFilesAreFoundInATargetsRoot) {
  StartDaemonUnder({Program("without_openat2")});
  Puppet jit({Program("recompiling")});
  Tracer generated(JsonClient({"probe", "recompiling:leaf", "-p", jit.pid_text()}));
  jit.Do("compiled");
  EXPECT_EQ(generated.Stop().samples.at(0).Functions().at(1), "compiled");
  jit.Finish();

  // Only the target sees the debug file, through a link that climbs above its root.
  CopyIn(Program("puppet"), "split");
  Shell(R"(mkdir kept seen; objcopy --only-keep-debug split kept/split.debug
    objcopy --strip-all --add-gnu-debuglink=kept/split.debug split
    ln -s /../..$PWD/kept/../seen/split.debug split.debug)");
  Puppet container(
      {"unshare", "--mount", "sh", "-c", "mount --bind $0kept $0seen && exec $0split", Path("")});
  Tracer tracer(JsonClient({"probe", "split:f", "-p", container.pid_text()}));
  container.Do("f 1");
  EXPECT_THAT(tracer.Stop().samples.at(0).Functions(), Contains("main"));
}

TEST_F(Faults, WithoutOpenat2APerfMapThatIsALinkIsStillRefused) {
  StartDaemonUnder({Program("without_openat2")});
  Puppet jit({Program("recompiling")});
  Shell(fmt::format("ln -s $PWD/elsewhere /tmp/perf-{}.map", jit.pid()));
  Tracer tracer(JsonClient({"probe", "recompiling:leaf", "-p", jit.pid_text()}));
  jit.Do("planted");
  EXPECT_THAT(ReadWhole(Path("elsewhere")), HasSubstr("planted"));
  EXPECT_EQ(tracer.Stop().samples.at(0).Functions().at(1), "");
  jit.Finish();
}

#ifdef __x86_64__
TEST_F(Faults, UretprobesAreKeptFromSeccompOnKernelsWhereThatKills) {
  Puppet filtered({Program("without_openat2"), Program("puppet")});
  const Words briefly{"--uretprobe", "-d", "1ms"};
  for (const auto& [release, kills] : {std::pair("6.10.14", false),
                                       {"6.11.0-9-generic", true},
                                       {"6.12.13+bpo-amd64", true},
                                       {"6.12.14", false},
                                       {"6.13-rc1", true},
                                       {"6.13.3", false}}) {
    StartDaemonWithFault(fmt::format("KERNEL_RELEASE={}", release));
    const Outcome outcome = RunClient(ProbeF(filtered, briefly));
    EXPECT_EQ(outcome.status, kills ? 1 : 0) << release;
    EXPECT_EQ(CountOf(outcome.err, "process " + filtered.pid_text() + " has one"), kills ? 1 : 0);
  }

  StartDaemonWithFault("KERNEL_RELEASE=6.12.0");
  EXPECT_THAT(RunClient(Words{"probe", Program("puppet") + ":f"} + briefly).err,
              HasSubstr("in every process"));
  EXPECT_THAT(RunClient({"opencl", "--", Program("without_openat2"), Program("opencl")}).err,
              HasSubstr("has a seccomp filter"));
  EXPECT_EQ(RunClient(ProbeF(filtered, {"-r", "-d", "1ms"})).status, 0);
}
#endif

TEST_F(Faults, ACallThatTheKernelFailsToEndIsCountedAsLost) {
  StartDaemonWithFault("END_CALL_FAILS=1");
  const Trace trace = RunJson({"probe", "libc:exit", "-r", "--", Program("chain")});
  EXPECT_EQ(trace.summary.at("hits"), 1);
  EXPECT_EQ(trace.summary.at("lost"), 1);
  EXPECT_THAT(trace.err, HasSubstr("the kernel failed to report"));
}

TEST_F(Faults, ATableOfCallsThatCannotBeReadIsAnnounced) {
  StartDaemonWithFault("READ_CALLS_FAILS=1");
  const Trace trace = RunJson({"probe", "libc:exit", "-r", "--", Program("chain")});
  EXPECT_THAT(trace.err, HasSubstr("calls that did not return may be missing"));
}

class CpuFaults : public WrappedDaemonTest {
 protected:
  void SetUp() override {
    WrappedDaemonTest::SetUp();
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    if (!CPU_ISSET(0, &cpus) || !CPU_ISSET(1, &cpus)) GTEST_SKIP() << "it needs CPUs 0 and 1";
  }

  Words CountOn(const char* cpu) const {
    return JsonClient({"probe", Program("chain") + ":c", "-e", "page-faults", "--", "taskset", "-c",
                       cpu, Program("chain"), "2"});
  }
};

TEST_F(CpuFaults, ACounterThatFailsOnOneCpuIsRefused) {
  StartDaemonWithFault(fmt::format("COUNTER_ERRNO={}", EMFILE));
  const Outcome outcome = RunCommand(CountOn("0"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("on CPU 1: cannot count page-faults: Too many open files"));
}

TEST_F(CpuFaults, ACounterThatOneCpuLacksIsUnknownThereAndSaysSo) {
  StartDaemonWithFault(fmt::format("COUNTER_ERRNO={}", ENOENT));
  EXPECT_TRUE(ParseTrace(RunCommand(CountOn("0"))).samples.at(1).counters.at("page-faults"));
  const Trace trace = ParseTrace(RunCommand(CountOn("1")));
  EXPECT_FALSE(trace.samples.at(1).counters.at("page-faults"));
  EXPECT_THAT(trace.err, HasSubstr("page-faults is unknown wherever a thread has run on CPU 1"));
}

TEST_F(CpuFaults, ACpuThatComesOnlineGetsCountersAndWholeStacks) {
  // scripts/guest-init puts this there, and scripts/isolate starts with an empty /run.
  if (access("/run/poweroff", X_OK) != 0)
    GTEST_SKIP() << "only a guest's CPUs may be taken offline";
  const std::string online = "/sys/devices/system/cpu/cpu1/online";
  WriteWhole(online, "0");
  Tracer tracer(JsonClient({"probe", Program("chain") + ":c", "-e", "page-faults"}));
  // The second time, the CPU has had its events, which the kernel does not start again.
  for (int time = 0; time < 2; ++time) {
    WriteWhole(online, "0");
    WriteWhole(online, "1");
    EXPECT_TRUE(Eventually([&] {
      RunCommand({"taskset", "-c", "1", Program("chain"), "2"});
      tracer.AwaitOut("\n");
      const std::string sample = tracer.AwaitOut("\n");
      return CountOf(sample, R"("page-faults":null)") == 0 &&
             CountOf(sample, R"("stack_complete":true)") == 1;
    }));
  }
}

}  // namespace
}  // namespace pmud::test
