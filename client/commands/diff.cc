// pmuclient diff: adds up each of two recordings into a profile, and shows what changed.
#include "client/cli/command_line.h"
#include "client/commands/commands.h"
#include "client/formats/analyses.h"
#include "client/formats/formats.h"
#include "client/replay/playback.h"
#include "client/views/diff/changes.h"
#include "client/views/profile/profile.h"
#include "expr/expression.h"

namespace pmud {
namespace {

Result<Profile> ProfileOf(Playback& playback, Output& output) {
  ViewOptions options = playback.view_options();
  const bool has_stacks = playback.header().max_stack() > 0 && options.max_stack != 0U;
  if (has_stacks) options.by.stack = true;
  Profile profile;
  const std::unique_ptr<View> view =
      MakeProfileView(options, output, [&](Profile whole) { profile = std::move(whole); });
  PMUD_TRY(playback.PlayTo(*view, output));
  profile.name = playback.first().name();
  return profile;
}

Result<> ShowChanges(const DiffCommand& command, Playback& earlier, Playback& later) {
  for (const Playback* playback : {&earlier, &later}) {
    const std::string& subject = playback->header().subject();
    if (!IsAnalysis(subject)) continue;
    return Error{
        fmt::format("diff cannot compare traces of pmuclient {}. Replay each with --format "
                    "pprof, and use pprof -diff_base.",
                    subject),
        kWrongUsage};
  }
  PMUD_ASSIGN(Output output, Output::Open(command.output));
  PMUD_ASSIGN(Profile before, ProfileOf(earlier, output));
  PMUD_ASSIGN(Profile after, ProfileOf(later, output));
  for (const std::string& notice : MakeComparable(before, after)) {
    Say(notice);
    after.notices.push_back(notice);
  }
  const ViewOptions& view = command.playback.view;
  RowOf(view.format).write_diff(before, after, view, output);
  // The other formats have the summaries in their own output.
  if (view.format.is_profile()) {
    Say(before.name + ": " + before.summary_line);
    Say(after.name + ": " + after.summary_line);
  }
  return output.Flush();
}

}  // namespace

Result<int> RunCommand(const DiffCommand& command) {
  PMUD_ASSIGN(Playback earlier, Playback::Open({command.earlier}, command.playback, ViewAtDetach));
  PMUD_ASSIGN(Playback later, Playback::Open({command.later}, command.playback, ViewAtDetach));
  if (earlier.has_trace() && later.has_trace()) PMUD_TRY(ShowChanges(command, earlier, later));
  earlier.ReportDamage();
  later.ReportDamage();
  return earlier.is_damaged() || later.is_damaged() ? kExitDamaged : 0;
}

}  // namespace pmud
