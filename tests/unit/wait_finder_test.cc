// Whatever the order in which threads report, and whatever is lost, no holder is made up.
#include "client/locks/wait_finder.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace pmud {
namespace {

constexpr uint32_t kLockers = 4;

// Threads queue for one mutex. Each call has a stack of its own, so it has a row of its own.
struct RandomQueue {
  RandomQueue(std::mt19937_64& random, StackNumber calls) {
    std::array<uint64_t, kLockers> idle_from_ns{};
    uint64_t free_from_ns = 1000;
    for (StackNumber call = 0; call < calls; ++call) {
      const uint32_t tid = random() % kLockers;
      const uint64_t wanted_ns = free_from_ns - 900 + random() % 1200;
      const uint64_t began_ns = std::max(idle_from_ns[tid] + 1, wanted_ns);
      const uint64_t locked_ns = std::max(began_ns, free_from_ns) + 5;
      free_from_ns = idle_from_ns[tid] = locked_ns + 1 + random() % 500;
      LockEvent event{
          .time_ns = locked_ns, .began_ns = began_ns, .address = 8, .thread = {tid}, .stack = call};
      by_thread[tid].push_back(event);
      event.time_ns = event.began_ns = free_from_ns;
      event.kind = LockEvent::Kind::kUnlocked;
      by_thread[tid].push_back(event);
      waits.push_back({began_ns, locked_ns});
      holds.push_back({locked_ns, free_from_ns});
    }
  }

  uint64_t Overlap(StackNumber waiter, StackNumber holder) const {
    const uint64_t from_ns = std::max(waits[waiter].from_ns, holds[holder].from_ns);
    const uint64_t to_ns = std::min(waits[waiter].to_ns, holds[holder].to_ns);
    return to_ns - std::min(from_ns, to_ns);
  }

  uint64_t LongestOverlap(StackNumber waiter) const {
    uint64_t longest = 0;
    for (StackNumber holder = 0; holder < waiter; ++holder)
      longest = std::max(longest, Overlap(waiter, holder));
    return longest;
  }

  // These two are by call.
  std::vector<Hold> waits;
  std::vector<Hold> holds;
  std::array<std::deque<LockEvent>, kLockers> by_thread;
};

// One in `lose_every` events is lost.
std::vector<LockWaits> Deliver(RandomQueue queue, std::mt19937_64& random, uint64_t lose_every) {
  WaitFinder finder;
  pb::Progress progress;
  while (progress.complete_until_ns() < UINT64_MAX - 1) {
    std::deque<LockEvent>& events = queue.by_thread[random() % kLockers];
    for (uint64_t run = random() % 20; run > 0 && !events.empty(); --run, events.pop_front()) {
      if (lose_every > 0 && random() % lose_every == 0) {
        progress.set_losses_until_ns(std::max(progress.losses_until_ns(), events.front().time_ns));
      } else {
        finder.Add(events.front());
      }
    }
    uint64_t next_ns = UINT64_MAX;
    for (const auto& rest : queue.by_thread) {
      if (!rest.empty()) next_ns = std::min(next_ns, rest.front().time_ns);
    }
    progress.set_complete_until_ns(next_ns - 1);
    finder.OnProgress(progress);
  }
  const pb::Summary summary;
  return finder.Finish(&summary);
}

TEST(WaitFinder, FindsEachWaitAndItsLongestHolderInAnyOrderOfThreads) {
  constexpr StackNumber kCalls = 1000;
  std::mt19937_64 random(1);
  const RandomQueue queue(random, kCalls);
  const std::vector<LockWaits> rows = Deliver(queue, random, 0);
  size_t waits = 0;
  for (StackNumber call = 0; call < kCalls; ++call) waits += queue.LongestOverlap(call) > 0;
  EXPECT_EQ(rows.size(), waits);
  EXPECT_GT(waits, kCalls / 4);
  EXPECT_LT(waits, kCalls * 3 / 4);
  for (const LockWaits& row : rows) {
    EXPECT_EQ(row.total_ns, queue.waits[row.stack].to_ns - queue.waits[row.stack].from_ns);
    const StackNumber holder = row.holders.begin()->first.value();
    EXPECT_EQ(queue.Overlap(row.stack, holder), queue.LongestOverlap(row.stack));
  }
}

TEST(WaitFinder, NamesOnlyTrueHoldersAfterLosses) {
  size_t named = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    const RandomQueue queue(random, 500);
    for (const LockWaits& row : Deliver(queue, random, seed % 2 == 0 ? 4 : 300)) {
      EXPECT_GT(queue.LongestOverlap(row.stack), 0) << seed;
      const std::optional<StackNumber> holder = row.holders.begin()->first;
      if (!holder) continue;
      EXPECT_GT(queue.Overlap(row.stack, *holder), 0) << seed;
      ++named;
    }
  }
  EXPECT_GT(named, 1000);
}

}  // namespace
}  // namespace pmud
