// A rule of `diff --fail-if`, such as "p99 > +10%", "mean > +2ms" or "calls < -5%".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/result.h"

namespace pmud {

struct Rule {
  enum class Measure {
    kCalls,
    kTotalTime,
    kMean,
    kPercentile,
    kOther,  // A counter, or the value of --sum. Only the recordings can say which.
  };

  // It is as the user typed it.
  std::string text;
  std::string measure_name;
  Measure measure = Measure::kCalls;
  double percentile = 0;

  // This is 1 if the rule is about a rise, and -1 for a fall.
  int direction = 1;
  // The change that is allowed. It is a part of the earlier figure, or else in the measure's unit.
  double amount = 0;
  bool is_relative = false;
  bool amount_is_time = false;
  bool includes_limit = false;

  // Returns the figure beyond which the later recording breaks the rule.
  double LimitFrom(double before) const;
  bool IsBrokenBy(double before, double after) const;

  bool is_about_durations() const {
    return measure != Measure::kCalls && measure != Measure::kOther;
  }
};

// The error is one of wrong usage.
Result<Rule> ParseRule(std::string_view text);

}  // namespace pmud
