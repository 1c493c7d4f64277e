// Hits are paired by their keys in whatever order they arrive, and a loss makes no false pair.
#include "daemon/session/pairs/keyed_pairs.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>
#include <set>

namespace pmud {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr uint32_t kBegin = 0;
constexpr uint32_t kEnd = 1;

struct Half {
  uint32_t probe;
  uint64_t key;
  uint64_t time_ns;
};

struct MadePair {
  uint64_t key;
  uint64_t start_ns;
  uint64_t duration_ns;
  pmud_ended how = PMUD_ENDED_RETURN;
  auto operator<=>(const MadePair&) const = default;
};

TracePlan PlanOfTwoProbes() {
  TracePlan plan;
  for (int probe = 0; probe < 2; ++probe) {
    plan.header.add_probes()->add_fields()->set_name("id");
    plan.instrumentation.sites.emplace_back();
  }
  plan.instrumentation.settings.kept_registers = 1;
  plan.keyed = {.first_end = kEnd};
  return plan;
}

struct PairMaker {
  explicit PairMaker(const KeyedPairs::Limits& limits = {}) : pairs(plan, limits) {}

  void Add(const Half& half, uint32_t pid = getpid()) {
    const pmud_values values{.slots = {half.key}};
    pairs.Add(
        {.header = {.time_ns = half.time_ns, .probe = half.probe, .pid = pid}, .values = &values});
  }

  const TracePlan plan = PlanOfTwoProbes();
  KeyedPairs pairs;
  std::vector<MadePair> made;
  const KeyedPairs::Deliver deliver = [this](const Hit& pair, const HeldHit& /*begin*/) {
    made.push_back({pair.values->slots[0], pair.header.time_ns, pair.call_end->duration_ns,
                    pair.call_end->how});
  };
};

// A few keys are used again and again, and every pair closes.
std::vector<Half> RandomHalves(std::mt19937& random, std::set<MadePair>& true_pairs) {
  std::vector<Half> halves;
  for (uint64_t key = 0; key < 5; ++key) {
    for (uint64_t now_ns = 1; now_ns < 900;) {
      const MadePair pair{key, now_ns, 1 + random() % 40};
      true_pairs.insert(pair);
      halves.push_back({kBegin, key, now_ns});
      halves.push_back({kEnd, key, now_ns + pair.duration_ns});
      now_ns += pair.duration_ns + 1 + random() % 40;
    }
  }
  return halves;
}

TEST(PairsByKey, AreAllTrueWhateverIsLostAndAllThereIfNothingIs) {
  constexpr uint64_t kRoundNs = 100;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::set<MadePair> true_pairs;
    std::vector<Half> halves = RandomHalves(random, true_pairs);
    std::ranges::shuffle(halves, random);
    PairMaker maker;
    uint64_t lost = 0;
    for (uint64_t end_ns = kRoundNs; end_ns <= 1000; end_ns += kRoundNs) {
      const bool loses = seed % 2 == 1 && random() % 4 == 0;
      for (const Half& half : halves) {
        if (half.time_ns / kRoundNs != end_ns / kRoundNs - 1) continue;
        const bool is_lost = loses && random() % 2 == 0;
        lost += is_lost ? 1 : 0;
        if (!is_lost) maker.Add(half);
      }
      maker.pairs.NoteLosses(lost, end_ns, end_ns);
      maker.pairs.PairUpTo(end_ns - random() % kRoundNs, maker.deliver);
    }
    maker.pairs.Finish(1000, maker.deliver);
    for (const MadePair& pair : maker.made) ASSERT_TRUE(true_pairs.contains(pair)) << seed;
    EXPECT_GE(maker.made.size() + maker.pairs.lost() + lost, true_pairs.size()) << seed;
    if (lost == 0) {
      EXPECT_EQ(maker.made.size(), true_pairs.size()) << seed;
    }
  }
}

TEST(PairsByKey, StayWithinAProcess) {
  PairMaker maker;
  maker.Add({kBegin, 7, 10});
  maker.Add({kEnd, 7, 20}, /*pid=*/1);
  maker.pairs.Finish(50, maker.deliver);
  EXPECT_THAT(maker.made, ElementsAre(MadePair{7, 10, 40, PMUD_ENDED_PENDING}));
}

TEST(PairsByKey, TheOldestMakesRoomAndIsReported) {
  PairMaker maker({.open_pairs = 2});
  for (uint64_t key = 1; key <= 3; ++key) maker.Add({kBegin, key, key * 10});
  for (uint64_t key = 1; key <= 3; ++key) maker.Add({kEnd, key, 100 + key * 10});
  maker.pairs.Finish(200, maker.deliver);
  EXPECT_THAT(maker.made, ElementsAre(MadePair{1, 10, 20, PMUD_ENDED_PENDING}, MadePair{2, 20, 100},
                                      MadePair{3, 30, 100}));
  EXPECT_THAT(maker.pairs.Notices(),
              testing::Contains(HasSubstr("1 pair ended as pending to make")));
}

TEST(PairsByKey, HitsThatCannotWaitAreLostWithThePairsAroundThem) {
  PairMaker maker({.waiting_bytes = 3 * sizeof(HeldHit)});
  maker.Add({kBegin, 1, 10});
  maker.pairs.PairUpTo(15, maker.deliver);
  for (const Half& half : {Half{kEnd, 1, 20}, {kBegin, 1, 30}, {kBegin, 2, 40}, {kEnd, 1, 50}})
    maker.Add(half);
  maker.pairs.Finish(100, maker.deliver);
  EXPECT_THAT(maker.made, ElementsAre());
  EXPECT_EQ(maker.pairs.lost(), 3);
}

}  // namespace
}  // namespace pmud
