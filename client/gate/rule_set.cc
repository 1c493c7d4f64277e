#include "client/gate/rule_set.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/views/diff/function_keys.h"
#include "client/views/parts/short_names.h"
#include "common/near_matches.h"
#include "expr/expression.h"

namespace pmud {
namespace {

using Row = RecordedCalls::Row;

Error Unusable(const Rule& rule, std::string_view cause) {
  return {fmt::format("--fail-if '{}': {}", rule.text, cause), kWrongUsage};
}

bool HasCounter(const pb::Header& header, const std::string& name) {
  return std::ranges::count(header.counters(), name) > 0;
}

Error NoSuchMeasure(const Rule& rule, const pb::Header& before, const pb::Header& after) {
  NearMatches near(rule.measure_name);
  for (const char* name : {"calls", "time", "mean", "median"}) near.Consider(name);
  for (const std::string& counter : before.counters()) {
    if (HasCounter(after, counter)) near.Consider(counter);
  }
  const std::string advice = near.Suggestion(
      "Use calls, time, mean, a percentile such as p99, a counter that both recordings have, or "
      "the value of --sum.");
  return Unusable(rule, fmt::format("there is no measure \"{}\". {}", rule.measure_name, advice));
}

ValueSource SourceOf(const Rule& rule) {
  return rule.is_about_durations() ? "" : rule.measure_name;
}

bool IsTime(const Rule& rule) { return rule.is_about_durations() || IsClock(rule.measure_name); }

// A count or a sum is the same however busy the machine was.
Judgement JudgeExactly(const Rule& rule, std::optional<double> before,
                       std::optional<double> after) {
  if (!before || !after) return {Verdict::kUnknown, before, after};
  return {rule.IsBrokenBy(*before, *after) ? Verdict::kFailed : Verdict::kPassed, before, after};
}

std::vector<double> Scaled(std::vector<double> values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

std::set<std::string> KeysOfProbes(const FunctionKeys& keys, const pb::Header& header) {
  std::set<std::string> all;
  for (const pb::Probe& probe : header.probes()) all.insert(keys.Of(probe));
  return all;
}

// Two targets' copies of a library have rows of their own, which are one function here.
void AddRow(const Row& row, Row& total) {
  total.count += row.count;
  total.returned += row.returned;
  total.sum = total.sum && row.sum ? std::optional(*total.sum + *row.sum) : std::nullopt;
  for (size_t i = 0; i < row.values.size(); ++i)
    total.values[i].insert(total.values[i].end(), row.values[i].begin(), row.values[i].end());
}

}  // namespace

struct RuleSet::RowPair {
  // All but the rule and the judgement.
  Check check;
  Row before;
  Row after;
  bool was_probed_in_both = false;
};

Result<RuleSet> RuleSet::For(std::vector<Rule> rules, const ViewOptions& options,
                             const pb::Header& before, const pb::Header& after) {
  RuleSet rule_set;
  rule_set.rules_ = std::move(rules);
  rule_set.sum_name_ = options.sum;
  for (const Rule& rule : rule_set.rules_) {
    if (rule.is_about_durations() && (!before.has_returns() || !after.has_returns()))
      return Unusable(rule, "it needs durations. Make both recordings with -r.");
    const bool is_counter = rule.measure == Rule::Measure::kOther && !rule_set.IsSum(rule);
    const std::string& name = rule.measure_name;
    if (is_counter && (!HasCounter(before, name) || !HasCounter(after, name)))
      return NoSuchMeasure(rule, before, after);
    if (is_counter && before.has_returns() != after.has_returns())
      return Unusable(rule,
                      "only one recording was made with -r, so they counted different things.");
    if (rule.amount_is_time && !IsTime(rule))
      return Unusable(rule, name + " is not a time. Give a number or a percentage.");
    const bool needs_calls = is_counter || rule.is_about_durations();
    if (needs_calls && std::ranges::count(rule_set.sources_, SourceOf(rule)) == 0)
      rule_set.sources_.push_back(SourceOf(rule));
  }
  return rule_set;
}

bool RuleSet::IsSum(const Rule& rule) const {
  return rule.measure == Rule::Measure::kOther && rule.measure_name == sum_name_;
}

Judgement RuleSet::JudgeRows(const Rule& rule, const RowPair& rows, const RecordedCalls& before,
                             const RecordedCalls& after, size_t checks) const {
  using enum Rule::Measure;
  const bool is_total = rule.measure != kMean && rule.measure != kPercentile;
  if (!rows.was_probed_in_both || (is_total && (before.lacks_hits || after.lacks_hits)))
    return {.verdict = Verdict::kUnknown};

  // With --sample, each call stands for several.
  const double before_weight = SampleEvery(before.header);
  const double after_weight = SampleEvery(after.header);
  if (rule.measure == kCalls) {
    return JudgeExactly(rule, before_weight * static_cast<double>(rows.before.count),
                        after_weight * static_cast<double>(rows.after.count));
  }
  if (IsSum(rule)) {
    if (!rows.before.sum || !rows.after.sum) return {.verdict = Verdict::kUnknown};
    return JudgeExactly(rule, before_weight * *rows.before.sum, after_weight * *rows.after.sum);
  }

  const size_t source = std::ranges::find(sources_, SourceOf(rule)) - sources_.begin();
  const std::vector<double>& earlier = rows.before.values[source];
  const std::vector<double>& later = rows.after.values[source];
  if (!is_total) return JudgeCalls(rule, earlier, later, checks);
  // A total is the mean of the values, each times the number of calls.
  return JudgeCalls(rule,
                    Scaled(earlier, before_weight * static_cast<double>(rows.before.returned)),
                    Scaled(later, after_weight * static_cast<double>(rows.after.returned)), checks);
}

Result<std::vector<Check>> RuleSet::Judge(const RecordedCalls& before,
                                          const RecordedCalls& after) const {
  if (!sources_.empty() && (before.has_only_totals || after.has_only_totals)) {
    return Error{
        "--fail-if judges noise by single calls, and a recording has only totals. Make it "
        "with pmuclient record.",
        kWrongUsage};
  }
  const FunctionKeys keys(before.header, after.header);
  const std::set<std::string> probed_before = KeysOfProbes(keys, before.header);
  const std::set<std::string> probed_after = KeysOfProbes(keys, after.header);
  const Row no_calls{.sum = 0, .values = std::vector<std::vector<double>>(sources_.size())};
  std::map<std::pair<std::string, std::vector<RecordedCalls::Label>>, RowPair> pairs;
  for (const RecordedCalls* calls : {&before, &after}) {
    const std::vector<std::string> names = ShortProbeNames(calls->header, ShowFile::kIfAmbiguous);
    for (const Row& row : calls->rows) {
      const pb::Probe& probe = calls->header.probes(static_cast<int>(row.probe));
      const std::string key = keys.Of(probe);
      RowPair& pair =
          pairs.try_emplace({key, row.labels}, RowPair{{}, no_calls, no_calls}).first->second;
      pair.check = {.probe = &probe, .name = names[row.probe], .labels = row.labels};
      pair.was_probed_in_both = probed_before.contains(key) && probed_after.contains(key);
      AddRow(row, calls == &before ? pair.before : pair.after);
    }
  }

  std::vector<Check> checks;
  for (const Rule& rule : rules_) {
    for (const auto& [key, pair] : pairs) {
      Check& check = checks.emplace_back(pair.check);
      check.rule = &rule;
      check.is_time = IsTime(rule);
      check.calls_before = pair.before.count;
      check.calls_after = pair.after.count;
      check.judgement = JudgeRows(rule, pair, before, after, rules_.size() * pairs.size());
    }
  }
  return checks;
}

}  // namespace pmud
