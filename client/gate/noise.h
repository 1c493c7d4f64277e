// Judges whether a function's calls changed by more than the noise.
//
// There are two kinds of noise, and a test that takes the calls as independent sees only one.
//
// The machine has slow spells, when a neighbour takes its share of a core or of the cache. Then all
// calls are slower together, by up to several times, and more calls only make such a test surer of
// a change that is not there. But a spell never makes a call faster, and it seldom lasts a whole
// run. So both recordings are cut into parts, in the order of the calls, and each part's median is
// held against that of its recording's fastest part. If a part slowed down in one recording and not
// in the other, it is left out of both. A slow phase of the program itself is in both, and stays.
//
// Calls also differ from each other by chance. So the calls that are left must differ by several
// standard errors. For a percentile that is measured on the share of calls beyond the rule's limit,
// which assumes nothing about their distribution.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "client/gate/rule.h"

namespace pmud {

enum class Verdict {
  kPassed,
  kFailed,
  // The change breaks the rule, but noise could explain it.
  kWithinNoise,
  kTooFewCalls,
  // A recording lacks something that the figure depends on.
  kUnknown,
};

struct Judgement {
  Verdict verdict = Verdict::kTooFewCalls;
  // The figures that the verdict rests on. They are unset if there was no call.
  std::optional<double> before;
  std::optional<double> after;
  // How many parts the calls were cut into, and how many of those the figures leave out.
  size_t parts = 0;
  size_t parts_left_out = 0;
};

// How many calls each recording needs before a change can be ruled out.
size_t CallsNeededFor(const Rule& rule);

// The values are those of single calls, in order. The rule's measure is taken to be their mean,
// unless it is a percentile. `checks` is how many such judgements are made in all, since among many
// there will be a rare accident.
Judgement JudgeCalls(const Rule& rule, const std::vector<double>& before,
                     const std::vector<double>& after, size_t checks);

}  // namespace pmud
