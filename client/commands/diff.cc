#include "client/commands/commands.h"
#include "client/formats/formats.h"
#include "client/replay/playback.h"
#include "client/views/diff/changes.h"
#include "client/views/profile/profile_formats.h"

namespace pmud {
namespace {

Result<Profile> ProfileOf(Playback& playback, Output& output) {
  ViewOptions options = playback.view_options();
  options.by.stack =
      options.by.stack || (playback.header().max_stack() > 0 && options.max_stack != 0U);
  Profile profile;
  PMUD_TRY(playback.PlayTo(
      *MakeProfileView(options, output, [&](Profile whole) { profile = std::move(whole); }),
      output));
  profile.name = playback.first().name();
  return profile;
}

}  // namespace

Result<int> Diff(const Options& options) {
  PMUD_ASSIGN(Playback earlier, Playback::Open(options, {options.replay.recordings[0]}));
  PMUD_ASSIGN(Playback later, Playback::Open(options, {options.replay.recordings[1]}));
  if (earlier.has_trace() && later.has_trace()) {
    PMUD_ASSIGN(Output output, Output::Open(options.output));
    PMUD_ASSIGN(Profile before, ProfileOf(earlier, output));
    PMUD_ASSIGN(Profile after, ProfileOf(later, output));
    for (const std::string& notice : MakeComparable(before, after))
      Say(after.notices.emplace_back(notice));
    RowOf(options.view.format).write_diff(before, after, options.view, output);
    if (options.view.format.is_profile()) {
      for (const Profile* profile : {&before, &after})
        Say(profile->name + ": " + profile->summary_line);
    }
    PMUD_TRY(output.Flush());
  }
  const bool is_damaged = earlier.ReportDamage();
  return later.ReportDamage() || is_damaged ? kExitDamaged : 0;
}

}  // namespace pmud
