// However a trace with --fast ends, a busy target computes the right results, sees no EINTR, and
// gets its code back. These make 40 cycles and 24 kills. $PMUD_TEST_ROUNDS multiplies those.
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "tests/kernel/patch_fixture.h"

namespace pmud::test {
namespace {

int Rounds(int usual) {
  const char* factor = std::getenv("PMUD_TEST_ROUNDS");
  return factor != nullptr ? usual * std::stoi(factor) : usual;
}

class Cycles : public PatchTest {
 protected:
  void SetUp() override {
    PatchTest::SetUp();
    // Under emulation with exact counts, threads that never rest leave the daemon too little time.
    program_.emplace(Words{OwnProgram("busy"), kIsArm64 ? "5" : "7"});
    untraced_ = StateOfCode(program_->pid());
    own_code_ = StateOfOwnCode(program_->pid());
  }

  Words Stat(const Words& options = {}) const {
    return JsonClient(Words{"stat", "--fast", "-r", "busy:dawdles", "busy:loops_early",
                            "busy:is_short", "busy:recurses", "libc:epoll_wait", "libc:nanosleep",
                            "libc:pthread_create", "-p", program_->pid_text()} +
                      options);
  }

  void KillDaemonUnderATrace() {
    const Tracer tracer(Stat());
    EndDaemon(SIGKILL);
    StartDaemon();
  }

  // The daemon would block if its log filled the pipe.
  void ReadLogOfOneTrace() { daemon().AwaitErr(" ended "); }

  // Starts another daemon, and has it take the patches off.
  void ExpectCleanRestoresTheCode() {
    StartDaemon();
    const Outcome cleaned = RunClient({"clean", program_->pid_text()});
    EXPECT_EQ(cleaned.status, 0) << cleaned.err;
    EXPECT_EQ(StateOfOwnCode(program_->pid()), own_code_);
  }

  // On arm64, a wait that begins just as its thread is being stopped fails with EINTR.
  static testing::Matcher<std::string> IsUnharmed() {
    return testing::StartsWith(kIsArm64 ? "0 wrong, " : kUnharmed);
  }

  static constexpr const char* kUnharmed = "0 wrong, 0 interrupted\n";
  std::optional<Puppet> program_;
  std::string untraced_;
  // A kill just after an mmap leaves a mapping that nothing refers to, so then only this is
  // compared.
  std::string own_code_;
};

TEST_F(Cycles, OfAttachingAndDetachingLeaveTheTargetAsItWas) {
  size_t notices = 0;
  for (int cycle = 0; cycle < Rounds(40); ++cycle) {
    Tracer tracer(Stat());
    ASSERT_THAT(program_->Do(""), IsUnharmed()) << "in cycle " << cycle;
    const Trace trace = tracer.Stop();
    ExpectAllPatched(trace);
    notices += CountOf(trace.err, "may have returned early");
    for (const JsonRecord& row : trace.rows)
      EXPECT_FALSE(row.numbers.contains("ended.unwound")) << row.function;
    ASSERT_EQ(StateOfCode(program_->pid()), untraced_) << "after cycle " << cycle;
    ReadLogOfOneTrace();
  }
  const std::string answer = program_->Do("");
  fmt::print("{} of {} traces gave a notice of an EINTR. The program says: {}", notices, Rounds(40),
             answer);
  EXPECT_THAT(answer, IsUnharmed());
  EXPECT_EQ(notices > 0, answer != kUnharmed);
}

TEST_F(Cycles, OfKillingTheDaemonInMidTraceLeaveTheTargetUnharmed) {
  std::mt19937_64 random(17);  // NOLINT(cert-msc51-cpp)
  for (int kill = 0; kill < Rounds(8) && !HasFailure(); ++kill) {
    const Tracer tracer(Stat());
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    EndDaemon(SIGKILL);
    EXPECT_THAT(program_->Do(""), IsUnharmed()) << "after kill " << kill;
    ExpectCleanRestoresTheCode();
  }
}

// A sleeping thread that has been asked to stop keeps its EINTR until the daemon has seen it stop.
// Nothing can mend that for a kill in between, so a few of these kills may cause one.
TEST_F(Cycles, OfKillingTheDaemonWhileItPatchesLeaveRightResults) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  ASSERT_EQ(RunCommand(Stat({"-d", "5ms"})).status, 0);
  const Clock::duration whole_trace = Clock::now() - began;

  std::mt19937_64 random(17);  // NOLINT(cert-msc51-cpp)
  std::set<std::string> answers{kUnharmed};
  for (int kill = 0; kill < Rounds(16) && !HasFailure(); ++kill) {
    Child client(Stat({"-d", "5ms"}));
    // Most of a trace's time goes on planning, so half of the kills wait for its first effect.
    if (kill % 2 == 0) {
      std::this_thread::sleep_for(Clock::duration(random() % whole_trace.count()));
    } else {
      const Clock::time_point deadline = Clock::now() + 10 * whole_trace;
      while (StatusHas(program_->pid(), "TracerPid:\t0\n") && Clock::now() < deadline) continue;
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    }
    EndDaemon(SIGKILL);
    client.Finish();
    const std::string answer = program_->Do("");
    EXPECT_THAT(answer, testing::StartsWith("0 wrong,")) << "after kill " << kill;
    answers.insert(answer);
    ExpectCleanRestoresTheCode();
  }
  const int kills_with_eintr = static_cast<int>(answers.size()) - 1;
  fmt::print("{} of {} kills caused an EINTR\n", kills_with_eintr, Rounds(16));
  if (kIsArm64) return;
  EXPECT_LE(kills_with_eintr, Rounds(16) / 3);
}

TEST_F(Cycles, OfGivingWayToAnotherSessionInventNoEnding) {
  const Words functions{"busy:dawdles", "busy:recurses", "libc:epoll_wait", "busy:is_short"};
  for (int cycle = 0; cycle < Rounds(4); ++cycle) {
    Tracer patched(Stat());
    for (const std::string& function : {functions[cycle % 4], functions[(cycle + 1) % 4]}) {
      // An entry's uprobe may move clear of the patch, but those on the exits cannot.
      Tracer other(JsonClient({"stat", "-r", function, "-p", program_->pid_text()}));
      ASSERT_THAT(program_->Do(""), IsUnharmed());
      EXPECT_GT(other.Stop().summary.at("hits"), 0);
      ReadLogOfOneTrace();
    }
    const Trace trace = patched.Stop();
    ReadLogOfOneTrace();
    EXPECT_GE(trace.summary.at("engines/uprobe/functions"), 2);
    EXPECT_LE(trace.summary.at("engines/uprobe/functions"), 4);
    for (const JsonRecord& row : trace.rows)
      EXPECT_FALSE(row.numbers.contains("ended.unwound")) << row.function;
    ASSERT_TRUE(Eventually([&] { return StateOfOwnCode(program_->pid()) == own_code_; }));
  }
}

TEST_F(Cycles, CleanSaysWhatItDid) {
  const Words clean{"clean", program_->pid_text()};
  EXPECT_THAT(RunClient(clean).err, HasSubstr("has no patches"));
  {
    Tracer tracer(Stat());
    const Outcome refused = RunClient(clean);
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("another trace with --fast, is attached"));
    ASSERT_THAT(program_->Do(""), IsUnharmed());
    ExpectAllPatched(tracer.Stop());
  }
  KillDaemonUnderATrace();
  ASSERT_NE(StateOfOwnCode(program_->pid()), own_code_);
  EXPECT_THAT(RunClient(clean).err, testing::ContainsRegex("took [0-9]+ patches off process"));
  EXPECT_EQ(StateOfOwnCode(program_->pid()), own_code_);

  EXPECT_THAT(RunClient({"clean"}).err, HasSubstr("a PID is missing"));
  EXPECT_THAT(RunClient({"clean", "busy"}).err, HasSubstr("clean takes a process id"));
}

TEST_F(Cycles, TheNextTraceOfEitherEngineTakesOffWhatWasLeft) {
  const Words with_uprobes = JsonClient({"stat", "busy:recurses", "-p", program_->pid_text()});
  for (const Words& next : {Stat(), with_uprobes}) {
    KillDaemonUnderATrace();
    Tracer tracer(next);
    ASSERT_THAT(program_->Do(""), IsUnharmed());
    const Trace trace = tracer.Stop();
    EXPECT_THAT(trace.err, HasSubstr("took off the patches that a killed pmud had left"));
    EXPECT_GT(trace.summary.at("hits"), 0);
  }
}

}  // namespace
}  // namespace pmud::test
