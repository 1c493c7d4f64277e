// pmuclient record: saves a live trace, either whole or as windows of a flight recorder.
#include "client/commands/commands.h"
#include "client/live/flight_recorder.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"

namespace pmud {

Result<int> RunCommand(const RecordCommand& command) {
  PMUD_TRY(CheckPlaceOfRecording(command.output));
  const auto make_recorder = [&](const pb::Header& header) {
    if (command.flight_recorder.last_ns > 0)
      return MakeFlightRecorder(command.flight_recorder, command.output, header);
    return MakeRecorder(command.live.view, command.output, header);
  };
  return RunLiveTrace(command.live, SpecsAsTyped(command.specs),
                      {.make_consumer = make_recorder,
                       .needs_stdout = command.output.empty(),
                       .runs_when_detached = true});
}

}  // namespace pmud
