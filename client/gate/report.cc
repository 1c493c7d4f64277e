#include "client/gate/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/short_names.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

using Checks = std::vector<const Check*>;

std::string_view VerdictName(Verdict verdict) {
  switch (verdict) {
    case Verdict::kPassed:
      return "passed";
    case Verdict::kFailed:
      return "failed";
    case Verdict::kWithinNoise:
      return "within-noise";
    case Verdict::kTooFewCalls:
      return "too-few-calls";
    case Verdict::kUnknown:
      break;
  }
  return "unknown";
}

std::string NameWithLabels(const Check& check) {
  constexpr size_t kMaxWidth = 100;
  std::string name = check.name;
  for (const auto& [key, value] : check.labels) name += fmt::format(" {}={}", key, value);
  return CutToWidth(Printable(name), kMaxWidth);
}

std::string SeveralNames(const Checks& checks) {
  std::vector<std::string> names;
  for (const Check* check : checks) names.push_back(NameWithLabels(*check));
  return Several(names);
}

std::string FigureText(const Check& check, double figure) {
  const bool is_count = figure >= 0 && figure < 1e19;
  if (!is_count || (!check.is_time && figure < 100)) return fmt::format("{:.4g}", figure);
  const auto rounded = static_cast<uint64_t>(std::round(figure));
  return check.is_time ? FormatDuration(rounded) : WithCommas(rounded);
}

// The check must have both figures. The change from 0 is infinite.
double RelativeChange(const Check& check) {
  const Judgement& judgement = check.judgement;
  return (*judgement.after - *judgement.before) / std::abs(*judgement.before);
}

std::string ChangeText(const Check& check) {
  const Judgement& judgement = check.judgement;
  std::string text =
      fmt::format("{} of {} went from {} to {}", check.rule->measure_name, NameWithLabels(check),
                  FigureText(check, *judgement.before), FigureText(check, *judgement.after));
  if (*judgement.before != 0) text += fmt::format(" ({:+.1f}%)", 100 * RelativeChange(check));
  if (judgement.parts_left_out > 0) {
    text += fmt::format(" in the {} of {} parts that had no slow spell",
                        judgement.parts - judgement.parts_left_out, judgement.parts);
  }
  return text;
}

// The largest changes come first, and only the first few get a line.
void SayChanges(Checks checks, std::string_view before, std::string_view after) {
  constexpr size_t kMaxLines = 10;
  std::ranges::stable_sort(checks, std::greater(),
                           [](const Check* check) { return std::abs(RelativeChange(*check)); });
  for (size_t i = 0; i < std::min(checks.size(), kMaxLines); ++i)
    Say(fmt::format("{}: {}{}", before, ChangeText(*checks[i]), after));
  if (checks.size() > kMaxLines)
    Say(fmt::format("{}: {} more. --format json has them all.", before, checks.size() - kMaxLines));
}

void SayTooFewCalls(const Rule& rule, const Checks& checks) {
  if (checks.empty()) return;
  std::string names = SeveralNames(checks);
  if (checks.size() == 1) {
    names += fmt::format(", with {} and {}", WithCommas(checks[0]->calls_before),
                         WithCommas(checks[0]->calls_after));
  }
  Say(fmt::format("too few calls to tell: {}. {} needs {} that return in each recording.", names,
                  rule.measure_name, WithCommas(CallsNeededFor(rule))));
}

GateOutcome SayOutcomeOf(const Rule& rule, const std::vector<Check>& all) {
  std::map<Verdict, Checks> checks;
  size_t count = 0;
  for (const Check& check : all) {
    if (check.rule != &rule) continue;
    checks[check.judgement.verdict].push_back(&check);
    ++count;
  }
  SayChanges(checks[Verdict::kFailed], "failed", ".");
  SayChanges(checks[Verdict::kWithinNoise], "cannot tell",
             ", but noise could explain that. Record for longer.");
  SayTooFewCalls(rule, checks[Verdict::kTooFewCalls]);
  if (!checks[Verdict::kUnknown].empty()) {
    Say(fmt::format("cannot tell: a recording did not probe, or lost hits or values of, {}.",
                    SeveralNames(checks[Verdict::kUnknown])));
  }
  if (count == 0) Say("too few calls to tell: neither recording has any.");

  const size_t failed = checks[Verdict::kFailed].size();
  const size_t passed = checks[Verdict::kPassed].size();
  Say(fmt::format("--fail-if '{}': {} failed, {} passed, {} undecided.", rule.text,
                  WithCommas(failed), WithCommas(passed), WithCommas(count - failed - passed)));
  if (failed > 0) return GateOutcome::kFailed;
  const bool has_judged_any = passed > 0 || !checks[Verdict::kWithinNoise].empty();
  return has_judged_any ? GateOutcome::kPassed : GateOutcome::kUndecided;
}

std::string FigureJson(const Check& check, std::optional<double> figure) {
  if (!figure || !std::isfinite(*figure)) return "null";
  return check.is_time ? fmt::format("{:.0f}", *figure) : fmt::format("{:.15g}", *figure);
}

}  // namespace

GateOutcome SayOutcome(const std::vector<Rule>& rules, const std::vector<Check>& checks) {
  GateOutcome outcome = GateOutcome::kPassed;
  for (const Rule& rule : rules) {
    const GateOutcome own = SayOutcomeOf(rule, checks);
    if (own != GateOutcome::kPassed && outcome != GateOutcome::kFailed) outcome = own;
  }
  return outcome;
}

void WriteChecksJson(const std::vector<Check>& checks, Output& output) {
  for (const Check& check : checks) {
    JsonBuilder json;
    json.BeginObject();
    json.Key("type").Text("check");
    json.Members(JsonProbe(*check.probe));
    json.Key("key").BeginObject();
    for (const auto& [key, value] : check.labels) json.Key(key).Raw(value);
    json.EndObject();
    json.Key("rule").Text(check.rule->text);
    json.Key("verdict").Text(VerdictName(check.judgement.verdict));
    json.Key("before").Raw(FigureJson(check, check.judgement.before));
    json.Key("after").Raw(FigureJson(check, check.judgement.after));
    json.Key("parts").Number(check.judgement.parts);
    json.Key("parts_left_out").Number(check.judgement.parts_left_out);
    output.Write(json.EndObject().Line());
  }
}

}  // namespace pmud
