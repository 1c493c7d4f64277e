// With --fast, pmud stops the target's threads. Whatever they are waiting in goes on as it would
// untraced.
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>

#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

// tests/programs/sleeper.c, ready for orders.
class Sleeps : public PatchTest {
 protected:
  static constexpr int kBytes = 1 << 20;

  void SetUp() override {
    PatchTest::SetUp();
    program_.emplace(Words{OwnProgram("sleeper")});
  }

  Words Fast(const std::string& spec = "sleeper:f") const {
    return JsonClient({"stat", "--fast", spec, "-p", program_->pid_text()});
  }

  int Do(const std::string& order) { return std::stoi(program_->Do(order)); }

  bool IsIn(long number) const {
    const std::string call = ReadWhole(fmt::format("/proc/{}/syscall", program_->pid()));
    return call.starts_with(fmt::format("{} ", number));
  }

  // The program writes far more than the FIFO holds, so it sleeps until fifo_ is read.
  void StartWrite() {
    const std::string path = Path("fifo");
    mkfifo(path.c_str(), S_IRWXU);
    program_->Write(path + "\n");
    fifo_.open(path);
    fifo_.peek();
  }
  int AwaitWritten() { return std::stoi(program_->AwaitOut("\n")); }

  std::optional<Puppet> program_;
  std::ifstream fifo_;
};

constexpr const char* kForgetsArgument = "arm64 forgets the first argument of an interrupted call";

TEST_F(Sleeps, SignalsThatAreIgnoredDoNotCutATransferShort) {
  if (kIsArm64) GTEST_SKIP() << kForgetsArgument;
  const std::string before = StateOfCode(program_->pid());
  Tracer tracer(Fast());
  // In a guest, one round in four has a signal that comes just as the kernel restarts the call.
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(Do("send"), kBytes);
    EXPECT_EQ(Do("receive"), kBytes);
  }
  EXPECT_EQ(tracer.Stop().summary.at("engines/patch/functions"), 1);
  EXPECT_EQ(StateOfCode(program_->pid()), before);
}

TEST_F(Sleeps, SignalsThatAreIgnoredDoNotKeepAWaitFromTimingOut) {
  Tracer tracer(Fast());
  EXPECT_EQ(Do("time-out"), kIsArm64 ? EINTR : EAGAIN) << kForgetsArgument;
  EXPECT_EQ(CountOf(tracer.Stop().err, "may have returned early"), kIsArm64);
}

TEST_F(Sleeps, AWaitGoesOnThroughAStopAndThroughSignalsThatAreIgnored) {
  program_->Write("wait-for-signal\n");
  ASSERT_TRUE(Eventually([&] { return IsIn(SYS_rt_sigtimedwait); }));
  Tracer tracer(Fast());
  for (int signal = 0; signal < 5; ++signal) {
    ASSERT_TRUE(Eventually([&] { return IsIn(SYS_rt_sigtimedwait); }));
    program_->Signal(SIGWINCH);
  }
  ASSERT_TRUE(Eventually([&] { return IsIn(SYS_rt_sigtimedwait); }));
  EXPECT_EQ(tracer.Stop().summary.at("engines/patch/functions"), 1);
  program_->Signal(SIGUSR2);
  EXPECT_EQ(std::stoi(program_->AwaitOut("\n")), SIGUSR2);
}

TEST_F(Sleeps, AWaitThatAHandlerHasEndedIsNotRestarted) {
  const Tracer tracer(Fast());
  EXPECT_EQ(Do("wait-for-handler"), EINTR);
}

TEST_F(Sleeps, ASleepKeepsItsDeadline) {
  program_->Write("sleep\n");
  ASSERT_TRUE(Eventually([&] { return IsIn(SYS_clock_nanosleep); }));
  const Tracer tracer(Fast());
  // The first call would begin its whole time again.
  EXPECT_TRUE(Eventually([&] { return IsIn(SYS_restart_syscall); }));
}

TEST_F(Sleeps, AWriteOutlastsWholeTraces) {
  StartWrite();
  for (int trace = 0; trace < 3; ++trace) {
    Tracer tracer(Fast());
    fifo_.ignore(kBytes / 8);
    EXPECT_EQ(tracer.Stop().summary.at("engines/patch/functions"), 1);
  }
  fifo_.ignore(kBytes);
  EXPECT_EQ(fifo_.gcount(), kBytes / 8 * 5);
  EXPECT_EQ(AwaitWritten(), kBytes);
}

TEST_F(Sleeps, AHandlerStillEndsAWriteWhichReturnsWhatItHasWritten) {
  StartWrite();
  const Tracer tracer(Fast());
  fifo_.ignore(kBytes / 4);
  program_->Signal(SIGUSR1);
  const int result = AwaitWritten();
  fifo_.ignore(kBytes);
  EXPECT_EQ(result, kBytes / 4 + fifo_.gcount());
  EXPECT_LT(result, kBytes / 2);
}

TEST_F(Sleeps, AFiberThatWasPreemptedInAHitGoesOnAfterTheTrace) {
  const std::string before = StateOfOwnCode(program_->pid());
  Tracer tracer(Fast());
  EXPECT_EQ(Do("run-fiber"), 1);
  tracer.Stop();
  Tracer(Fast()).Stop();
  EXPECT_EQ(StateOfOwnCode(program_->pid()), before);
  EXPECT_EQ(Do("run-fiber"), 1);
  EXPECT_EQ(program_->Finish().status, 0);
}

TEST_F(Sleeps, HandlersThatHaveReturnedKeepNothingMappedAndAProfilerGetsANotice) {
  const std::string before = StateOfCode(program_->pid());
  Tracer tracer(Fast());
  EXPECT_EQ(Do("profile"), 0);
  EXPECT_THAT(tracer.Stop().err, HasSubstr("has interrupted pmud's code, and cannot unwind"));
  EXPECT_EQ(StateOfCode(program_->pid()), before);
}

TEST_F(Sleeps, NoSignalIsLostWhenTheDaemonIsKilled) {
  ASSERT_EQ(Do("start-raising"), 0);
  for (int kill = 0; kill < 10; ++kill) {
    const Tracer tracer(Fast());
    EndDaemon(SIGKILL);
    StartDaemon();
  }
  EXPECT_EQ(Do("lost-signals"), 0);
}

TEST_F(Sleeps, AThreadThatIsStoppedInARestartableSequenceIsStillAborted) {
  EXPECT_EQ(program_->Do("spin"), "spinning\n");
  Tracer tracer(Fast());
  EXPECT_EQ(tracer.Stop().summary.at("engines/patch/functions"), 1);
  program_->Signal(SIGUSR1);
  EXPECT_EQ(program_->AwaitOut("\n"), "0\n");
}

TEST_F(Sleeps, ARestartableSequenceIsNotDisplaced) {
  Tracer tracer(Fast("sleeper:in_sequence"));
  EXPECT_EQ(Do("sequence"), 7);
  EXPECT_EQ(tracer.Stop().summary.at("engines/uprobe/hits"), 1);
}

}  // namespace
}  // namespace pmud::test
