// Joining the scheduler's events to calls, with events that a test makes up.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "common/clock.h"
#include "daemon/async/event_loop.h"
#include "daemon/why/call_explainer.h"

namespace pmud {
namespace {

using Context = KernelStack::Context;
using Type = SchedulerEvent::Type;

Context ContextOf(std::vector<std::string_view> functions, bool is_whole = true) {
  return InterpretKernelStack(std::move(functions), is_whole).context;
}

TEST(KernelStacks, AWakerIsAThreadUnlessAnInterruptHasBorrowedItsCpu) {
  EXPECT_EQ(ContextOf({"try_to_wake_up", "futex_wake", "do_syscall_64"}), Context::kThread);
  EXPECT_EQ(ContextOf({"try_to_wake_up", "hrtimer_wakeup", "asm_sysvec_apic_timer_interrupt",
                       "futex_wake", "do_syscall_64"}),
            Context::kInterrupt);
  EXPECT_EQ(ContextOf({"try_to_wake_up", "blk_done_softirq", "handle_softirqs", "run_ksoftirqd"}),
            Context::kInterrupt);
  EXPECT_EQ(ContextOf({"do_notify_parent", "do_exit", "get_signal", "el0_interrupt"}),
            Context::kThread);
  EXPECT_EQ(ContextOf({"try_to_wake_up", "futex_wake"}, /*is_whole=*/false), Context::kUnknown);
  EXPECT_EQ(ContextOf({}), Context::kUnknown);
}

TEST(KernelStacks, OnlyTheSenderOfALocalPacketWakesItsReader) {
  EXPECT_EQ(ContextOf({"tcp_v4_rcv", "process_backlog", "__do_softirq", "__dev_queue_xmit"}),
            Context::kThread);
  EXPECT_EQ(ContextOf({"tcp_v4_rcv", "virtnet_poll", "__do_softirq", "__dev_queue_xmit"}),
            Context::kInterrupt);
  EXPECT_EQ(
      ContextOf({"tcp_v4_rcv", "process_backlog", "__do_softirq", "irq_exit_rcu", "netif_rx"}),
      Context::kInterrupt);
}

class FakeScheduler final : public SchedulerWatch {
 public:
  int wake_fd() const override { return -1; }
  void Drain(const std::function<void(SchedulerEvent)>& take) override {
    for (SchedulerEvent& event : std::exchange(events, {})) take(std::move(event));
  }
  Losses losses() const override { return {}; }
  void Maintain() override {}

  std::vector<SchedulerEvent> events;
};

class Explaining : public testing::Test {
 protected:
  static constexpr uint32_t kTid = 7;

  void Send(Type type, uint64_t time_ns) {
    if (type == Type::kBlocked || type == Type::kPreempted) ++absence_;
    const auto snapshot = std::make_shared<ThreadSnapshot>();
    snapshot->time_ns = time_ns;
    snapshot->kernel_stack = &kernel_stack_;
    scheduler_.events.push_back({type, kTid, time_ns, absence_, period_, snapshot});
  }

  void SendWait(uint64_t start_ns, uint64_t woken_ns, uint64_t end_ns) {
    Send(Type::kBlocked, start_ns);
    Send(Type::kWoken, woken_ns);
    Send(Type::kResumed, end_ns);
  }

  void Run(const std::function<Task<>()>& task) {
    EventLoop loop;
    StartTask(loop.executor(), task());
    loop.Run();
  }

  WhyToEncode Explain(uint64_t start_ns, uint64_t end_ns) {
    const CallToExplain call{kTid, start_ns, end_ns};
    WhyToEncode why;
    if (explainer_.HasSomethingToSay(call))
      Run([&]() -> Task<> { why = co_await explainer_.Explain(call); });
    return why;
  }

  void Tidy(uint64_t arrived_until_ns) {
    Run([&] { return explainer_.Tidy(arrived_until_ns); });
  }

  uint32_t period_ = 1;
  uint32_t absence_ = 0;
  const KernelStack kernel_stack_ = InterpretKernelStack({"futex_wait"}, /*is_whole=*/true);
  FakeScheduler scheduler_;
  CallExplainer explainer_{scheduler_, /*unwinder=*/nullptr, /*max_stack=*/0, Rights()};
};

TEST_F(Explaining, AWakerThatComesJustBeforeTheWaitLeavesItRunnable) {
  Send(Type::kWoken, 90);
  Send(Type::kBlocked, 100);
  Send(Type::kResumed, 300);
  const WhyToEncode why = Explain(50, 400);
  EXPECT_EQ(why.runnable_ns, 200);
  EXPECT_EQ(TotalOf(why.blocked_ns), 0);
}

TEST_F(Explaining, TheEndsOfTwoDifferentWaitsAreNotTakenForOne) {
  Send(Type::kBlocked, 100);
  ++absence_;
  Send(Type::kResumed, 900);
  const WhyToEncode why = Explain(400, 600);
  EXPECT_EQ(TotalOf(why.blocked_ns) + why.runnable_ns, 0);
}

TEST_F(Explaining, ACallThatComesAfterItsEventsWereDroppedIsUnknown) {
  SendWait(100, 200, 210);
  ++period_;
  SendWait(1000, 1200, 1210);
  Tidy(kNsPerSecond);
  EXPECT_EQ(Explain(50, 300).state, pb::Why::STATE_LOST);
  EXPECT_EQ(Explain(900, 1300).blocked_ns[pb::Wait::KIND_LOCK], 200);
}

TEST_F(Explaining, AnOutermostCallIsExactHoweverOftenItWaits) {
  constexpr uint64_t kWaits = CallExplainer::kMaxEpisodes * 11 / 10;
  for (uint64_t i = 1; i <= kWaits; ++i) SendWait(100 * i, 100 * i + 30, 100 * i + 40);
  Tidy(kNsPerSecond);
  const uint64_t end_ns = 100 * kWaits + 50;
  const WhyToEncode why = Explain(1, end_ns);
  EXPECT_EQ(why.blocked_ns[pb::Wait::KIND_LOCK], 30 * kWaits);
  EXPECT_EQ(why.runnable_ns, 10 * kWaits);
  EXPECT_EQ(why.waits.at(0).count, kWaits);
  EXPECT_LE(why.waits.at(0).spans.size(), kMaxSpansPerCall);
  EXPECT_EQ(Explain(550, end_ns).state, pb::Why::STATE_TOO_LONG);
  EXPECT_EQ(Explain(end_ns - 200, end_ns).blocked_ns[pb::Wait::KIND_LOCK], 60);
}

TEST_F(Explaining, SeededNestedCallsGetExactlyTheirOwnTimes) {
  struct OpenCall {
    uint64_t start_ns = 0;
    uint64_t blocked_ns = 0;
    uint64_t runnable_ns = 0;
  };
  std::mt19937_64 random(19);  // NOLINT(cert-msc51-cpp)
  const auto some_ns = [&] { return 1 + random() % (10 * kNsPerMs); };
  std::vector<OpenCall> open;
  uint64_t now_ns = 0;
  for (int step = 0; step < 5000; ++step) {
    now_ns += some_ns();
    const uint64_t choice = open.empty() ? 0 : random() % 7;
    if (choice < 2) {
      if (open.empty()) ++period_;
      open.push_back({now_ns});
    } else if (choice < 5) {
      const WhyToEncode why = Explain(open.back().start_ns, now_ns);
      ASSERT_EQ(why.state, pb::Why::STATE_KNOWN);
      ASSERT_EQ(TotalOf(why.blocked_ns), open.back().blocked_ns) << step;
      ASSERT_EQ(why.runnable_ns, open.back().runnable_ns) << step;
      open.pop_back();
      Tidy(now_ns);
    } else {
      const uint64_t blocked_ns = choice == 5 ? some_ns() : 0;
      const uint64_t runnable_ns = some_ns();
      Send(blocked_ns > 0 ? Type::kBlocked : Type::kPreempted, now_ns);
      if (blocked_ns > 0) Send(Type::kWoken, now_ns + blocked_ns);
      now_ns += blocked_ns + runnable_ns;
      Send(Type::kResumed, now_ns);
      for (OpenCall& call : open) {
        call.blocked_ns += blocked_ns;
        call.runnable_ns += runnable_ns;
      }
    }
  }
}

}  // namespace
}  // namespace pmud
