#include "client/commands/commands.h"
#include "client/formats/formats.h"
#include "client/opencl/calls/program_dump.h"
#include "client/replay/info.h"
#include "client/replay/playback.h"
#include "client/views/view.h"

namespace pmud {
namespace {

Result<int> Describe(const Options& options) {
  std::optional<Output> output;
  bool is_damaged = false;
  for (const std::string& path : options.replay.recordings) {
    PMUD_ASSIGN(Playback playback, Playback::Open(options, {path}));
    if (playback.has_trace()) {
      if (output && options.view.format.is_text()) output->Write("\n");
      if (!output) {
        PMUD_ASSIGN(output, Output::Open(options.output));
      }
      InfoSink info;
      PMUD_TRY(playback.PlayTo(info, *output));
      output->Write(options.view.format.is_json() ? info.Json(playback.first())
                                                  : info.Text(playback.first()));
      PMUD_TRY(output->Flush());
    }
    is_damaged = playback.ReportDamage() || is_damaged;
  }
  return is_damaged ? kExitDamaged : 0;
}

}  // namespace

Result<int> Replay(const Options& options) {
  if (options.replay.info) return Describe(options);
  PMUD_ASSIGN(Playback playback, Playback::Open(options, options.replay.recordings));
  if (playback.has_trace()) {
    PMUD_TRY(PrepareDumpFolder(options.view.dump_folder));
    PMUD_ASSIGN(Output output, Output::Open(options.output));
    const std::unique_ptr<View> view = MakeView(playback.view_options(), playback.header(), output);
    PMUD_TRY(playback.PlayTo(*view, output));
    PMUD_TRY(view->status());
  }
  return playback.ReportDamage() ? kExitDamaged : 0;
}

}  // namespace pmud
