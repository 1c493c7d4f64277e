// `diff --fail-if`: holds each function against each rule.
//
//   PMUD_ASSIGN(const RuleSet rule_set, RuleSet::For(rules, options, old_header, new_header));
//   ... play each recording to MakeCallCollector(options, rule_set.sources(), ...) ...
//   PMUD_ASSIGN(const std::vector<Check> checks, rule_set.Judge(before, after));
#pragma once

#include <string>
#include <vector>

#include "client/gate/noise.h"
#include "client/gate/recorded_calls.h"
#include "client/gate/rule.h"

namespace pmud {

// One rule, applied to one function. It points into the rule set and into the recorded calls.
struct Check {
  const Rule* rule = nullptr;
  const pb::Probe* probe = nullptr;
  // The function's short name, and its labels.
  std::string name;
  std::vector<RecordedCalls::Label> labels;
  bool is_time = false;
  uint64_t calls_before = 0;
  uint64_t calls_after = 0;
  Judgement judgement;
};

class RuleSet {
 public:
  // Fails, as wrong usage, if a recording lacks a rule's measure.
  static Result<RuleSet> For(std::vector<Rule> rules, const ViewOptions& options,
                             const pb::Header& before, const pb::Header& after);

  const std::vector<Rule>& rules() const { return rules_; }
  const std::vector<ValueSource>& sources() const { return sources_; }

  // The checks are in the order of the rules.
  Result<std::vector<Check>> Judge(const RecordedCalls& before, const RecordedCalls& after) const;

 private:
  struct RowPair;

  bool IsSum(const Rule& rule) const;
  Judgement JudgeRows(const Rule& rule, const RowPair& rows, const RecordedCalls& before,
                      const RecordedCalls& after, size_t checks) const;

  std::vector<Rule> rules_;
  std::vector<ValueSource> sources_;
  std::string sum_name_;
};

}  // namespace pmud
