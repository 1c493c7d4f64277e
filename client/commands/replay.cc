// pmuclient replay: shows one recording, or several as one trace.
#include "client/cli/command_line.h"
#include "client/commands/commands.h"
#include "client/formats/formats.h"
#include "client/opencl/calls/program_dump.h"
#include "client/replay/playback.h"
#include "client/views/view.h"

namespace pmud {

Result<int> RunCommand(const ReplayCommand& command) {
  PMUD_ASSIGN(Playback playback,
              Playback::Open(command.recordings, command.playback, ViewAtDetach));
  if (playback.has_trace()) {
    PMUD_TRY(PrepareDumpFolder(command.playback.view.dump_folder));
    PMUD_ASSIGN(Output output, Output::Open(command.output));
    const std::unique_ptr<View> view = MakeView(playback.view_options(), playback.header(), output);
    PMUD_TRY(playback.PlayTo(*view, output));
    PMUD_TRY(view->status());
  }
  playback.ReportDamage();
  if (playback.is_damaged()) return kExitDamaged;
  return playback.has_failed_hosts() ? kExitHostFailed : 0;
}

}  // namespace pmud
