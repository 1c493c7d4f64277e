// pmuclient diff: adds up each of two recordings into a profile, and shows what changed.
#include <array>

#include "client/cli/command_line.h"
#include "client/commands/commands.h"
#include "client/formats/analyses.h"
#include "client/formats/formats.h"
#include "client/gate/report.h"
#include "client/gate/rule_set.h"
#include "client/replay/playback.h"
#include "client/views/diff/changes.h"
#include "client/views/profile/profile.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// A recording on standard input can be read only once.
class BothSinks final : public TraceSink {
 public:
  BothSinks(TraceSink& first, TraceSink& second) : sinks_{&first, &second} {}

  void OnHeader(const pb::Header& header) override { Pass(&TraceSink::OnHeader, header); }
  void OnSample(const Sample& sample) override { Pass(&TraceSink::OnSample, sample); }
  void OnNotice(std::string_view notice) override { Pass(&TraceSink::OnNotice, notice); }
  void OnSummary(const pb::Summary& summary) override { Pass(&TraceSink::OnSummary, summary); }
  void OnCutShort() override { Pass(&TraceSink::OnCutShort); }
  void OnPassedOver(const Sample& sample) override { Pass(&TraceSink::OnPassedOver, sample); }
  void OnReset() override { Pass(&TraceSink::OnReset); }

 private:
  void Pass(auto method, const auto&... arguments) {
    for (TraceSink* sink : sinks_) (sink->*method)(arguments...);
  }

  std::array<TraceSink*, 2> sinks_;
};

// If the rule set has rules, this also fills in `calls`.
Result<Profile> ProfileOf(Playback& playback, const RuleSet& rule_set, RecordedCalls& calls,
                          Output& output) {
  ViewOptions options = playback.view_options();
  const bool has_stacks = playback.header().max_stack() > 0 && options.max_stack != 0U;
  if (has_stacks) options.by.stack = true;
  // --top is about the changes, and those can be known only from all the rows.
  options.top_rows = 0;
  Profile profile;
  const std::unique_ptr<View> view =
      MakeProfileView(options, output, [&](Profile whole) { profile = std::move(whole); });
  const std::unique_ptr<View> collector =
      MakeCallCollector(options, rule_set.sources(), output, calls);
  BothSinks both(*view, *collector);
  PMUD_TRY(rule_set.rules().empty() ? playback.PlayTo(*view, output)
                                    : playback.PlayTo(both, output));
  profile.name = playback.first().name();
  return profile;
}

Result<GateOutcome> ShowChanges(const DiffCommand& command, std::vector<Rule> rules,
                                Playback& earlier, Playback& later) {
  for (const Playback* playback : {&earlier, &later}) {
    const std::string& subject = playback->header().subject();
    if (!IsAnalysis(subject)) continue;
    return Error{
        fmt::format("diff cannot compare traces of pmuclient {}. Replay each with --format "
                    "pprof, and use pprof -diff_base.",
                    subject),
        kWrongUsage};
  }
  PMUD_ASSIGN(const RuleSet rule_set, RuleSet::For(std::move(rules), command.playback.view,
                                                   earlier.header(), later.header()));
  PMUD_ASSIGN(Output output, Output::Open(command.output));
  RecordedCalls calls_before;
  RecordedCalls calls_after;
  PMUD_ASSIGN(Profile before, ProfileOf(earlier, rule_set, calls_before, output));
  PMUD_ASSIGN(Profile after, ProfileOf(later, rule_set, calls_after, output));
  PMUD_ASSIGN(const std::vector<Check> checks, rule_set.Judge(calls_before, calls_after));
  for (const std::string& notice : MakeComparable(before, after)) {
    Say(notice);
    after.notices.push_back(notice);
  }
  const ViewOptions& view = command.playback.view;
  if (view.format.is_json()) WriteChecksJson(checks, output);
  RowOf(view.format).write_diff(before, after, view, output);
  // The other formats have the summaries in their own output.
  if (view.format.is_profile()) {
    Say(before.name + ": " + before.summary_line);
    Say(after.name + ": " + after.summary_line);
  }
  PMUD_TRY(output.Flush());
  return SayOutcome(rule_set.rules(), checks);
}

}  // namespace

Result<int> RunCommand(const DiffCommand& command) {
  std::vector<Rule> rules;
  for (const std::string& text : command.fail_if) {
    PMUD_ASSIGN(rules.emplace_back(), ParseRule(text));
  }
  PMUD_ASSIGN(Playback earlier, Playback::Open({command.earlier}, command.playback, ViewAtDetach));
  PMUD_ASSIGN(Playback later, Playback::Open({command.later}, command.playback, ViewAtDetach));
  GateOutcome outcome = GateOutcome::kPassed;
  if (earlier.has_trace() && later.has_trace()) {
    PMUD_ASSIGN(outcome, ShowChanges(command, std::move(rules), earlier, later));
  }
  earlier.ReportDamage();
  later.ReportDamage();
  if (outcome == GateOutcome::kFailed) return kExitRuleBroken;
  if (earlier.is_damaged() || later.is_damaged()) return kExitDamaged;
  if (earlier.has_failed_hosts() || later.has_failed_hosts()) return kExitHostFailed;
  return outcome == GateOutcome::kUndecided ? kExitUndecided : 0;
}

}  // namespace pmud
