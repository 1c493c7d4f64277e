// How --fail-if tells a change from noise, on seeded durations whose truth is known.
#include "client/gate/noise.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace pmud {
namespace {

using Durations = std::vector<double>;
using RunMaker = std::function<Durations(std::mt19937_64&)>;

constexpr int kPairs = 100;

Durations Lognormal(std::mt19937_64& random, size_t calls, double spread) {
  std::lognormal_distribution<double> duration(10, spread);
  Durations durations(calls);
  for (double& ns : durations) ns = duration(random);
  return durations;
}

// Half of the runs have a spell, of any length up to four fifths, in which all is 25 to 75% slower.
Durations WithSlowSpell(std::mt19937_64& random, Durations durations) {
  if (random() % 2 == 0) return durations;
  const size_t length = random() % (durations.size() * 4 / 5);
  const size_t begin = random() % (durations.size() - length);
  const double factor = std::uniform_real_distribution(1.25, 1.75)(random);
  for (size_t i = begin; i < begin + length; ++i) durations[i] *= factor;
  return durations;
}

Verdict VerdictOf(const char* rule, const Durations& before, const Durations& after) {
  return JudgeCalls(*ParseRule(rule), before, after, /*checks=*/1).verdict;
}

int FailedPairs(const char* rule, const RunMaker& make_run, double slowdown) {
  std::mt19937_64 random(1);
  int failed = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    const Durations before = make_run(random);
    Durations after = make_run(random);
    for (double& ns : after) ns *= slowdown;
    if (VerdictOf(rule, before, after) == Verdict::kFailed) ++failed;
  }
  return failed;
}

void ExpectRightVerdicts(const char* rule, const RunMaker& make_run) {
  EXPECT_LE(FailedPairs(rule, make_run, 1), 5) << rule;
  EXPECT_GE(FailedPairs(rule, make_run, 1.3), 95) << rule;
}

TEST(Noise, OfSlowSpellsNeitherMakesNorHidesAChange) {
  for (const char* rule : {"p50 > +10%", "mean > +10%", "p99 > +10%"}) {
    ExpectRightVerdicts(
        rule, [](auto& random) { return WithSlowSpell(random, Lognormal(random, 400, 0.02)); });
  }
}

TEST(Noise, OfCallsThatDifferWidelyNeedsMoreOfThem) {
  ExpectRightVerdicts("p50 > +10%", [](auto& random) { return Lognormal(random, 2000, 1); });
  EXPECT_LE(FailedPairs(
                "p50 > +10%", [](auto& random) { return Lognormal(random, 30, 1); }, 1),
            2);
  EXPECT_LE(FailedPairs(
                "p99 > +10%", [](auto& random) { return Lognormal(random, 300, 1); }, 1),
            2);
}

TEST(Noise, IsNotWhatAProgramDoesInEveryRun) {
  ExpectRightVerdicts("p50 > +10%", [](auto& random) {
    Durations growing = Lognormal(random, 600, 0.02);
    for (size_t i = 0; i < growing.size(); ++i) growing[i] *= static_cast<double>(i + 1);
    return growing;
  });
}

TEST(Noise, DoesNotMakeASmallChangeBreakTheRule) {
  const RunMaker steady = [](auto& random) { return Lognormal(random, 500, 0.02); };
  EXPECT_EQ(FailedPairs("p50 > +10%", steady, 1.07), 0);
  EXPECT_EQ(FailedPairs("p50 > +10%", steady, 1.13), kPairs);
  EXPECT_EQ(FailedPairs("p50 < -10%", steady, 0.85), kPairs);
}

TEST(Noise, OfOneBurstIsToldFromASlowerTail) {
  std::mt19937_64 random(1);
  const Durations before = Lognormal(random, 2000, 0.02);
  Durations with_tail = Lognormal(random, 2000, 0.02);
  Durations with_burst = with_tail;
  for (size_t i = 0; i < 40; ++i) {
    with_tail[50 * i] *= 10;
    with_burst[1000 + i] *= 10;
  }
  EXPECT_EQ(VerdictOf("p99 > +10%", before, with_tail), Verdict::kFailed);
  EXPECT_EQ(VerdictOf("p50 > +10%", before, with_tail), Verdict::kPassed);
  EXPECT_EQ(VerdictOf("p99 > +10%", before, with_burst), Verdict::kWithinNoise);
}

TEST(Noise, CannotBeJudgedFromTooFewCalls) {
  EXPECT_EQ(VerdictOf("p50 > +10%", Durations(9, 1), Durations(500, 2)), Verdict::kTooFewCalls);
  EXPECT_EQ(VerdictOf("p50 > +10%", Durations(10, 1), Durations(10, 2)), Verdict::kFailed);
  EXPECT_EQ(VerdictOf("mean > +10%", Durations(10, 1), Durations(10, 2)), Verdict::kFailed);
  EXPECT_EQ(VerdictOf("p99 > +10%", Durations(99, 1), Durations(99, 1)), Verdict::kTooFewCalls);
  EXPECT_EQ(VerdictOf("p99 > +10%", Durations(100, 1), Durations(100, 1)), Verdict::kPassed);
}

}  // namespace
}  // namespace pmud
