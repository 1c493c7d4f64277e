// The parts of --format tree, on random programs whose true tree is known.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "client/views/tree/call_sorter.h"
#include "client/views/tree/path_totals.h"

namespace pmud {
namespace {

struct PathSums {
  uint64_t count = 0;
  int64_t own_ns = 0;
  bool operator==(const PathSums&) const = default;
};
using SumsByPath = std::map<std::vector<uint32_t>, PathSums>;

// Makes the calls of one thread, in the order of their ends. Some are left out, as if lost.
class RandomThread {
 public:
  RandomThread(std::mt19937& random, uint64_t owner, std::vector<TimedCall>& calls,
               SumsByPath& sums)
      : random_(random), owner_(owner), calls_(calls), sums_(sums) {}

  // Returns the time that its caller must not count as its own.
  uint64_t Call(int depth) {
    const bool is_seen = random_() % 8 != 0;
    const uint32_t function = random_() % 3;
    if (is_seen) path_.push_back(function);
    const uint64_t start_ns = Tick();
    uint64_t inner_ns = 0;
    for (uint32_t count = depth > 0 ? random_() % 4 : 0; count > 0; --count)
      inner_ns += Call(depth - 1);
    // A tail call ends when its caller does.
    const uint64_t end_ns = inner_ns > 0 && random_() % 3 == 0 ? now_ns_ : Tick();
    if (!is_seen) return inner_ns;
    calls_.push_back({.owner = owner_,
                      .start_ns = start_ns,
                      .end_ns = end_ns,
                      .arrival = static_cast<uint32_t>(calls_.size()),
                      .function = function});
    ++sums_[path_].count;
    sums_[path_].own_ns += static_cast<int64_t>(end_ns - start_ns - inner_ns);
    path_.pop_back();
    return end_ns - start_ns;
  }

 private:
  uint64_t Tick() { return now_ns_ += 1 + random_() % 50; }

  std::mt19937& random_;
  const uint64_t owner_;
  std::vector<TimedCall>& calls_;
  SumsByPath& sums_;
  std::vector<uint32_t> path_;
  uint64_t now_ns_ = 0;
};

SumsByPath SumsOf(const PathTotals& totals) {
  const std::vector<PathTotals::Node>& nodes = totals.nodes();
  std::vector<std::vector<uint32_t>> paths(nodes.size());
  SumsByPath sums;
  for (size_t index = 1; index < nodes.size(); ++index) {
    paths[index] = paths[nodes[index].parent];
    paths[index].push_back(nodes[index].function);
    sums[paths[index]] = {nodes[index].count, nodes[index].own_ns};
  }
  return sums;
}

TEST(CallTrees, AreRightInWhateverOrderCallsComeAndHoweverFewFitInMemory) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    std::vector<TimedCall> calls;
    SumsByPath expected;
    for (uint64_t owner = 1; owner <= 3; ++owner) {
      RandomThread thread(random, owner, calls, expected);
      for (int i = 0; i < 10; ++i) thread.Call(5);
    }
    std::ranges::shuffle(calls, random);
    CallSorter sorter(seed % 4 == 0 ? calls.size() : 1 + random() % 100);
    for (const TimedCall& call : calls) ASSERT_TRUE(sorter.Add(call).ok());
    const StackPaths paths;
    PathTotals totals(paths);
    ASSERT_TRUE(sorter.VisitInOrder([&](const TimedCall& call) { totals.Add(call); }).ok());
    EXPECT_TRUE(SumsOf(totals) == expected) << "seed " << seed;
    EXPECT_EQ(totals.overlapping_calls(), 0);
  }
}

TEST(CallTrees, LeaveOutWholeBranchesOnceTheyAreFull) {
  const StackPaths paths;
  PathTotals totals(paths, /*max_nodes=*/2);
  totals.Add({.start_ns = 0, .end_ns = 100, .function = 1});
  totals.Add({.start_ns = 10, .end_ns = 20, .function = 2});
  totals.Add({.start_ns = 30, .end_ns = 60, .function = 3});
  // This must not be taken for a child of the first.
  totals.Add({.start_ns = 40, .end_ns = 50, .function = 2});
  EXPECT_TRUE(SumsOf(totals) == (SumsByPath{{{1}, {1, 90}}, {{1, 2}, {1, 10}}}));
  EXPECT_EQ(totals.calls_without_room(), 2);
}

}  // namespace
}  // namespace pmud
