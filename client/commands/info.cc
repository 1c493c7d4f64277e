// pmuclient replay --info: describes each recording by itself.
#include "client/replay/info.h"
#include "client/commands/commands.h"
#include "client/replay/playback.h"

namespace pmud {

Result<int> RunCommand(const InfoCommand& command) {
  // It is opened only once there is something to write.
  std::optional<Output> output;
  bool is_any_damaged = false;
  for (const std::string& path : command.recordings) {
    PMUD_ASSIGN(Playback playback, Playback::OpenWhole({path}));
    if (playback.has_trace()) {
      if (!output) {
        PMUD_ASSIGN(output, Output::Open(command.output));
      } else if (!command.is_json) {
        output->Write("\n");
      }
      InfoSink info;
      PMUD_TRY(playback.PlayTo(info, *output));
      output->Write(command.is_json ? info.Json(playback.first()) : info.Text(playback.first()));
      PMUD_TRY(output->Flush());
    }
    playback.ReportDamage();
    if (playback.is_damaged()) is_any_damaged = true;
  }
  return is_any_damaged ? kExitDamaged : 0;
}

}  // namespace pmud
