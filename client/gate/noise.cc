#include "client/gate/noise.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace pmud {
namespace {

using Values = std::span<const double>;

constexpr size_t kMinCalls = 10;
constexpr size_t kMaxParts = 20;
// A part is in a slow spell if it is surely slower by the first of these. One that is slower by the
// second is put down to the program.
constexpr double kLeastSlowdown = 1.05;
constexpr double kMostSlowdown = 4;
constexpr double kStandardErrors = 3;

double Size(Values values) { return static_cast<double>(values.size()); }

double Mean(Values values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / Size(values);
}

// Ranks count from 1. One that is out of range means the nearest.
double AtRank(std::vector<double>& values, double rank) {
  const auto nth = values.begin() + static_cast<ptrdiff_t>(std::clamp(rank, 1.0, Size(values))) - 1;
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

double FigureOf(const Rule& rule, std::vector<double> values) {
  if (rule.measure != Rule::Measure::kPercentile) return Mean(values);
  return AtRank(values, std::ceil(Size(values) * rule.percentile / 100));
}

struct Part {
  Values values;
  double median = 0;
  // The true median lies between these, 95 times in 100.
  double low = 0;
  double high = 0;
};

// One recording's calls, in parts of equal numbers.
class Parts {
 public:
  Parts(Values all, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const size_t begin = all.size() * i / count;
      const Values own = all.subspan(begin, all.size() * (i + 1) / count - begin);
      std::vector<double> copy(own.begin(), own.end());
      const double middle = (Size(own) + 1) / 2;
      const double margin = std::sqrt(Size(own));
      parts_.push_back({.values = own,
                        .median = AtRank(copy, middle),
                        .low = AtRank(copy, std::floor(middle - margin)),
                        .high = AtRank(copy, std::ceil(middle + margin))});
    }
    fastest_ = *std::ranges::min_element(parts_, {}, &Part::median);
    least_high_ = std::ranges::min_element(parts_, {}, &Part::high)->high;
  }

  Values at(size_t index) const { return parts_[index].values; }
  Values fastest() const { return fastest_.values; }

  // Whether this recording slowed down there, by more than the other did.
  bool HasSlowSpell(size_t index, const Parts& other) const {
    // Most calls may count no page fault, for example.
    if (fastest_.median <= 0 || other.fastest_.median <= 0) return false;
    const double of_other = other.parts_[index].median / other.fastest_.median;
    const double at_least = parts_[index].low / least_high_ / of_other;
    return at_least > kLeastSlowdown && at_least < kMostSlowdown;
  }

 private:
  std::vector<Part> parts_;
  Part fastest_;
  double least_high_ = 0;
};

// The same stretch of the two runs.
struct PartPair {
  Values before;
  Values after;
};

bool IsTail(const Rule& rule) {
  return rule.measure == Rule::Measure::kPercentile && rule.percentile > 75;
}

std::vector<PartPair> PartsWithoutSlowSpells(const Rule& rule, Values all_before, Values all_after,
                                             size_t count) {
  const Parts before(all_before, count);
  const Parts after(all_after, count);
  const auto has_spell = [&](size_t i) {
    return i < count && (before.HasSlowSpell(i, after) || after.HasSlowSpell(i, before));
  };
  std::vector<PartPair> pairs;
  for (size_t i = 0; i < count; ++i) {
    // The edge of a spell is too short to move a part's median, but long enough to be its tail.
    const bool is_beside_spell = (i > 0 && has_spell(i - 1)) || has_spell(i + 1);
    if (has_spell(i) || (IsTail(rule) && is_beside_spell)) continue;
    pairs.push_back({before.at(i), after.at(i)});
  }
  if (pairs.empty()) pairs.push_back({before.fastest(), after.fastest()});
  return pairs;
}

std::vector<double> Joined(const std::vector<PartPair>& pairs, Values PartPair::*side) {
  std::vector<double> values;
  for (const PartPair& pair : pairs)
    values.insert(values.end(), (pair.*side).begin(), (pair.*side).end());
  return values;
}

double VarianceOfMean(Values values) {
  const double mean = Mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / (Size(values) - 1) / Size(values);
}

// Rare slow calls come in bursts, so they vary more than independent ones would. This measures that
// by how the change differs from one part to the next, which a steady trend hardly affects.
double VarianceBetweenParts(const std::vector<double>& changes) {
  if (changes.size() < 2) return 0;
  double squares = 0;
  for (size_t i = 1; i < changes.size(); ++i) squares += std::pow(changes[i] - changes[i - 1], 2);
  return squares / (2 * (Size(changes) - 1)) / Size(changes);
}

// Each of these two returns the change in the rule's direction, divided by its standard error.

double ErrorsOfMean(const Rule& rule, const std::vector<PartPair>& pairs, const PartPair& all) {
  std::vector<double> changes;
  changes.reserve(pairs.size());
  for (const PartPair& pair : pairs) changes.push_back(Mean(pair.after) - Mean(pair.before));
  const double of_calls = VarianceOfMean(all.before) + VarianceOfMean(all.after);
  const double variance = std::max(of_calls, VarianceBetweenParts(changes));
  return rule.direction * (Mean(all.after) - Mean(all.before)) / std::sqrt(variance);
}

double ErrorsOfPercentile(const Rule& rule, double limit, const std::vector<PartPair>& pairs,
                          const PartPair& all) {
  const auto share_beyond = [&](Values values) {
    const auto is_beyond = [&](double value) { return rule.direction * (value - limit) > 0; };
    return static_cast<double>(std::ranges::count_if(values, is_beyond)) / Size(values);
  };
  const double before = share_beyond(all.before);
  const double after = share_beyond(all.after);
  const double pooled =
      (before * Size(all.before) + after * Size(all.after)) / (Size(all.before) + Size(all.after));
  const double one_call_each = 1 / Size(all.before) + 1 / Size(all.after);
  double variance = pooled * (1 - pooled) * one_call_each;

  // The slow spells that move the middle of the calls have been left out already.
  if (IsTail(rule)) {
    std::vector<double> changes;
    changes.reserve(pairs.size());
    for (const PartPair& pair : pairs)
      changes.push_back(share_beyond(pair.after) - share_beyond(pair.before));
    variance = std::max(variance, VarianceBetweenParts(changes));
  }
  // Half a call is taken off, because calls come in whole numbers.
  return (after - before - one_call_each / 2) / std::sqrt(variance);
}

}  // namespace

size_t CallsNeededFor(const Rule& rule) {
  if (rule.measure != Rule::Measure::kPercentile) return kMinCalls;
  // With fewer, the percentile is simply the slowest call, or the fastest.
  const double percent_beyond = std::min(rule.percentile, 100 - rule.percentile);
  return static_cast<size_t>(std::clamp<double>(std::round(100 / percent_beyond), kMinCalls, 1e15));
}

Judgement JudgeCalls(const Rule& rule, const std::vector<double>& before,
                     const std::vector<double>& after, size_t checks) {
  Judgement whole{.verdict = Verdict::kTooFewCalls};
  if (!before.empty()) whole.before = FigureOf(rule, before);
  if (!after.empty()) whole.after = FigureOf(rule, after);
  const size_t calls = std::min(before.size(), after.size());
  if (calls < kMinCalls) return whole;

  whole.parts = std::min(calls / kMinCalls, kMaxParts);
  const std::vector<PartPair> pairs = PartsWithoutSlowSpells(rule, before, after, whole.parts);
  const std::vector<double> steady_before = Joined(pairs, &PartPair::before);
  const std::vector<double> steady_after = Joined(pairs, &PartPair::after);
  const PartPair all_steady{steady_before, steady_after};
  const double from = FigureOf(rule, steady_before);
  const double to = FigureOf(rule, steady_after);
  Judgement steady{Verdict::kFailed, from, to, whole.parts, whole.parts - pairs.size()};

  const double errors = rule.measure == Rule::Measure::kPercentile
                            ? ErrorsOfPercentile(rule, rule.LimitFrom(from), pairs, all_steady)
                            : ErrorsOfMean(rule, pairs, all_steady);
  // This keeps the chance of any accident about the same, however many checks there are.
  const double errors_needed =
      std::sqrt(kStandardErrors * kStandardErrors + 2 * std::log(std::max<size_t>(checks, 1)));
  const bool whole_breaks_rule = rule.IsBrokenBy(*whole.before, *whole.after);
  const bool steady_breaks_rule = rule.IsBrokenBy(from, to);
  // A slow spell in the earlier run can hide a real change. But a few lucky parts must not overrule
  // all the others.
  const bool has_enough_parts = whole_breaks_rule || 4 * pairs.size() >= whole.parts;
  if (steady_breaks_rule && errors >= errors_needed && has_enough_parts) return steady;

  if (calls < CallsNeededFor(rule)) return whole;
  whole.verdict = whole_breaks_rule ? Verdict::kWithinNoise : Verdict::kPassed;
  steady.verdict = Verdict::kWithinNoise;
  return steady_breaks_rule && !whole_breaks_rule ? steady : whole;
}

}  // namespace pmud
