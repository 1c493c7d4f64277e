#include "client/gate/rule.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/quantities.h"
#include "expr/expression.h"

namespace pmud {
namespace {

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::optional<double> ParseDecimal(std::string_view text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !std::isfinite(number) || std::signbit(number))
    return std::nullopt;
  return number;
}

Result<> ReadMeasure(std::string_view name, Rule& rule) {
  using enum Rule::Measure;
  rule.measure_name = name;
  if (name == "median") name = "p50";
  const std::optional<double> percentile =
      name.starts_with('p') ? ParseDecimal(name.substr(1)) : std::nullopt;
  if (percentile) {
    if (*percentile <= 0 || *percentile >= 100)
      return Fail("a percentile must be above 0 and below 100, as in p99.9.");
    rule.measure = kPercentile;
    rule.percentile = *percentile;
  } else if (name == "calls" || name == "count") {
    rule.measure = kCalls;
  } else if (name == "time" || name == "total") {
    rule.measure = kTotalTime;
  } else if (name == "mean" || name == "avg") {
    rule.measure = kMean;
  } else if (name == "max" || name == "min") {
    return Fail("{} is a single call, which cannot be told from noise. Use {}.", name,
                name == "max" ? "p99" : "p1");
  } else {
    rule.measure = kOther;
  }
  return Ok{};
}

Result<> ReadAmount(std::string_view text, Rule& rule) {
  const char sign = rule.direction > 0 ? '+' : '-';
  const bool has_sign = text.starts_with('+') || text.starts_with('-');
  if (has_sign && text.front() != sign)
    return Fail("write > + for a rise, as in p50 > +10%, and < - for a fall, as in p50 < -10%.");
  if (has_sign) text = Trimmed(text.substr(1));

  rule.is_relative = text.ends_with('%');
  const std::optional<double> number =
      ParseDecimal(rule.is_relative ? Trimmed(text.substr(0, text.size() - 1)) : text);
  const Result<uint64_t> count = ParseCount(text);
  const Result<uint64_t> ns = ParseDuration(text);
  if (number) {
    rule.amount = rule.is_relative ? *number / 100 : *number;
  } else if (count.ok() && !rule.is_about_durations()) {
    rule.amount = static_cast<double>(*count);
  } else if (ns.ok()) {
    rule.amount = static_cast<double>(*ns);
    rule.amount_is_time = true;
  } else {
    return Fail("\"{}\" is not a change. Write one as {}10% or {}2ms.", text, sign, sign);
  }

  const bool lacks_unit = !rule.is_relative && !rule.amount_is_time && rule.amount != 0;
  if (lacks_unit && rule.is_about_durations())
    return Fail("a change of time needs a unit, as in {0}{1}% or {0}{1}us.", sign, text);
  // "p99 > 5ms" reads as a limit on the later figure itself, and "p99 < 10%" as one on a rise.
  const bool is_plain = rule.direction > 0 && (rule.is_relative || rule.amount == 0);
  if (!has_sign && !is_plain)
    return Fail("a rule is about a change, so it needs a sign, as in {}{}.", sign, text);
  return Ok{};
}

Result<Rule> ReadRule(std::string_view text) {
  if (text.find_first_of("&|,") != std::string_view::npos)
    return Fail("it takes one rule. Repeat the option for each further one.");
  // The name of a captured value may have "->".
  const size_t comparison = text.find_last_of("<>");
  if (comparison == std::string_view::npos || Trimmed(text.substr(0, comparison)).empty())
    return Fail("a rule is a measure, > or <, and a change, all in quotes: 'p99 > +10%'.");
  Rule rule{.text = std::string(Trimmed(text)), .direction = text[comparison] == '>' ? 1 : -1};
  std::string_view amount = text.substr(comparison + 1);
  rule.includes_limit = amount.starts_with('=');
  if (rule.includes_limit) amount.remove_prefix(1);
  PMUD_TRY(ReadMeasure(Trimmed(text.substr(0, comparison)), rule));
  PMUD_TRY(ReadAmount(Trimmed(amount), rule));
  return rule;
}

}  // namespace

double Rule::LimitFrom(double before) const {
  return before + direction * (is_relative ? amount * std::abs(before) : amount);
}

bool Rule::IsBrokenBy(double before, double after) const {
  if (after == before) return false;
  const double limit = LimitFrom(before);
  // 110 is exactly 10% more than 100, however the product was rounded.
  const bool is_at_limit = std::abs(after - limit) <= 1e-12 * std::abs(limit);
  return is_at_limit ? includes_limit : direction * (after - limit) > 0;
}

Result<Rule> ParseRule(std::string_view text) {
  Result<Rule> rule = ReadRule(text);
  if (rule.ok()) return rule;
  return Error{fmt::format("--fail-if '{}': {}", text, rule.error().message), kWrongUsage};
}

}  // namespace pmud
