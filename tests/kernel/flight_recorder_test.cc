// record --last writes exactly its window, whenever it is asked to, and loses no earlier one.
#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

using Counts = std::map<std::string, uint64_t>;

class FlightRecorder : public KernelTest {
 protected:
  Words Recorder(const Puppet& puppet, const Words& options) const {
    return Client(Words{"record", "puppet:[fg]", "-p", puppet.pid_text(), "-o", Path("trace")} +
                  options);
  }

  Trace Window(const std::string& name) const {
    Trace trace = RunJson({"replay", Path(name), "--by", "stack"});
    EXPECT_EQ(trace.status, 0) << trace.err;
    return trace;
  }
};

TEST_F(FlightRecorder, WritesOnASignalAndAtTheEnd) {
  Puppet puppet;
  Tracer recorder(Recorder(puppet, {"--last", "1h"}));
  puppet.Do("f 5");
  EXPECT_FALSE(std::filesystem::exists(Path("trace")));
  recorder.Signal(SIGUSR1);
  recorder.AwaitErr("on SIGUSR1");
  EXPECT_EQ(Window("trace").HitsByFunction(), (Counts{{"f", 5}}));

  puppet.Do("g 2");
  puppet.Finish();
  EXPECT_EQ(recorder.Finish().status, 0);
  EXPECT_EQ(Window("trace").HitsByFunction(), (Counts{{"f", 5}, {"g", 2}}));
  EXPECT_EQ(Window("trace.1").HitsByFunction(), (Counts{{"f", 5}}));
}

TEST_F(FlightRecorder, ATriggerWritesTheWindowThatLeadsUpToIt) {
  Puppet puppet;
  Tracer recorder(Recorder(
      puppet, {"--last", "1s", "-r", "-a", "s=arg0:u64", "--trigger", "function == \"g\""}));
  puppet.Do("f 7");
  std::this_thread::sleep_for(std::chrono::seconds(1));  // for those to grow old
  puppet.Do("g 1");
  recorder.AwaitErr("as the trigger matched");
  puppet.Do("f 3");
  puppet.Finish();
  recorder.Finish();

  const Trace window = Window("trace");
  EXPECT_EQ(window.HitsByFunction(), (Counts{{"g", 1}}));
  EXPECT_TRUE(window.rows.at(0).stack_complete);
  EXPECT_EQ(window.summary.at("skipped"), 7);
  EXPECT_EQ(Window("trace.1").summary.at("hits"), 11)
      << "the last window leaves the triggered one its name";
}

TEST_F(FlightRecorder, StaysWithinItsSizeAndSaysSo) {
  Puppet puppet;
  // The times alone would take no room where the clock counts instructions.
  Tracer recorder(Recorder(puppet, {"--last", "1h", "--window-size", "64K", "-a", "n=arg0:u32"}));
  puppet.Do("f 30000");
  puppet.Do("g 1");
  puppet.Finish();
  EXPECT_THAT(recorder.Finish().err, HasSubstr("Raise --window-size"));
  EXPECT_LT(std::filesystem::file_size(Path("trace")), 66'000);
  const Trace window = Window("trace");
  EXPECT_EQ(window.HitsByFunction().at("g"), 1);
  EXPECT_EQ(window.summary.at("hits"), 30'001);
}

TEST_F(FlightRecorder, WritesItsWindowWhenTheDaemonIsKilled) {
  Puppet puppet;
  Tracer recorder(Recorder(puppet, {"--last", "1h"}));
  puppet.Do("f 5");
  recorder.Signal(SIGUSR1);
  recorder.AwaitErr("on SIGUSR1");
  EndDaemon(SIGKILL);
  EXPECT_EQ(recorder.Finish().status, 1);
  const Trace window = RunJson({"replay", Path("trace")});
  EXPECT_EQ(window.status, 3);
  EXPECT_EQ(window.samples.size(), 5);
}

TEST_F(FlightRecorder, RefusesMistakesBeforeTheCommandRuns) {
  const auto run = [&](const Words& options) {
    const Outcome outcome = RunClient(Words{"record", Program("chain") + ":c", "--last", "1s"} +
                                      options + Words{"--", Program("chain")});
    EXPECT_EQ(outcome.out, "");
    return outcome.err;
  };
  EXPECT_THAT(run({"-o", Path("trace"), "--trigger", "duration > 1s"}), HasSubstr("made with -r"));
  EXPECT_THAT(run({"-o", Path("none/trace")}), HasSubstr("No such file"));
  EXPECT_THAT(run({"-o", Path("")}), HasSubstr("needs a plain file"));
}

}  // namespace
}  // namespace pmud::test
