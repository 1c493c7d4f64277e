// Whatever the order in which threads report, and whatever is lost, no leak is made up.
#include "client/leaks/leak_finder.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace pmud {
namespace {

constexpr uint32_t kPid = 7;
constexpr uint32_t kThreads = 4;
constexpr StackNumber kStacks = 5;

struct HeapEvent {
  uint32_t tid = 0;
  uint64_t address = 0;
  Heap::Block block;
};

// Threads allocate and free each other's blocks, and the addresses are reused soon.
struct RandomHeap {
  RandomHeap(std::mt19937_64& random, uint64_t events, uint64_t addresses) {
    for (uint64_t step = 1; step <= events; ++step) {
      HeapEvent event{static_cast<uint32_t>(random() % kThreads),
                      16 + random() % addresses * 16,
                      {.time_ns = 10 * step}};
      if (live.erase(event.address) == 0) {
        event.block.bytes = 1 + random() % 100;
        event.block.stack = random() % kStacks;
        live[event.address] = event.block;
      }
      by_thread[event.tid].push_back(event);
    }
  }

  Blocks LiveAt(StackNumber stack) const {
    Blocks sum;
    for (const auto& [address, block] : live) {
      if (block.stack == stack) sum.Add({1, block.bytes});
    }
    return sum;
  }

  std::map<uint64_t, Heap::Block> live;
  std::array<std::deque<HeapEvent>, kThreads> by_thread;
};

// Each thread's events come in runs, as from the patch engine. One in `lose_every` is lost.
LeakReport Deliver(RandomHeap heap, std::mt19937_64& random, uint64_t lose_every) {
  LeakFinder finder(0);
  pb::Progress progress;
  while (progress.complete_until_ns() < UINT64_MAX) {
    std::deque<HeapEvent>& events = heap.by_thread[random() % kThreads];
    for (uint64_t run = random() % 3000; run > 0 && !events.empty(); --run, events.pop_front()) {
      const HeapEvent& event = events.front();
      const uint64_t time_ns = event.block.time_ns;
      if (lose_every > 0 && random() % lose_every == 0) {
        progress.set_lost(progress.lost() + 1);
        progress.set_losses_until_ns(std::max(progress.losses_until_ns(), time_ns));
      } else if (event.block.stack) {
        finder.HeapOf(kPid).Allocate(event.tid, time_ns - 1, event.address, event.block);
      } else {
        finder.HeapOf(kPid).Free(event.address, time_ns);
      }
    }
    uint64_t next_ns = UINT64_MAX;
    for (const auto& rest : heap.by_thread) {
      if (!rest.empty()) next_ns = std::min(next_ns, rest.front().block.time_ns);
    }
    progress.set_complete_until_ns(next_ns);
    finder.OnProgress(progress);
  }
  const pb::Summary summary;
  return finder.Finish(&summary);
}

TEST(LeakFinder, IsExactInAnyOrderOfThreads) {
  for (const uint64_t addresses : {3, 50, 40'000}) {
    std::mt19937_64 random(addresses);
    const RandomHeap heap(random, 100'000, addresses);
    const LeakReport report = Deliver(heap, random, 0);
    EXPECT_EQ(report.leaked.count, heap.live.size());
    EXPECT_EQ(report.possibly_leaked.count, 0);
    for (const Leak& leak : report.leaks)
      EXPECT_EQ(leak.blocks.bytes, heap.LiveAt(leak.stack).bytes);
  }
}

TEST(LeakFinder, GivesOnlyLowerBoundsAfterLosses) {
  uint64_t known = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const RandomHeap heap(random, 3000, 1000);
    const LeakReport report = Deliver(heap, random, seed % 2 == 0 ? 3 : 200);
    for (const Leak& leak : report.leaks) {
      EXPECT_LE(leak.blocks.count, heap.LiveAt(leak.stack).count) << seed;
      EXPECT_LE(leak.blocks.bytes, heap.LiveAt(leak.stack).bytes) << seed;
    }
    known += report.leaked.count;
  }
  EXPECT_GT(known, 5000);
}

TEST(LeakFinder, TrustsOnlyWhatCameAfterAGap) {
  LeakFinder finder(0);
  finder.HeapOf(kPid).Allocate(1, 9, 0x10, {10, 100, 1});
  finder.HeapOf(kPid).Allocate(1, 29, 0x20, {30, 200, 1});
  pb::Progress progress;
  progress.set_has_gaps(true);
  progress.set_losses_until_ns(20);
  finder.OnProgress(progress);
  const pb::Summary summary;
  const LeakReport report = finder.Finish(&summary);
  EXPECT_EQ(report.leaked.bytes, 200);
  EXPECT_EQ(report.possibly_leaked.bytes, 100);
}

TEST(LeakFinder, ForgetsFreedAddresses) {
  Heap heap;
  size_t most = 0;
  for (uint64_t step = 1; step <= 200'000; ++step) {
    heap.Allocate(1, 10 * step, 16 * step, {10 * step + 1, 8, 0});
    heap.Free(16 * step, 10 * step + 2);
    if (step % 1000 == 0) heap.CompleteUntil(10 * step);
    most = std::max(most, heap.address_count());
  }
  EXPECT_LT(most, 20'000);
}

}  // namespace
}  // namespace pmud
