// pmuclient record: saves a live trace, either whole or as windows of a flight recorder.
#include <unistd.h>

#include "client/commands/commands.h"
#include "client/live/flight_recorder.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"

namespace pmud {

Result<int> RunCommand(const RecordCommand& command) {
  const bool writes_to_stdout = command.output.empty();
  if (writes_to_stdout && isatty(STDOUT_FILENO) == 1)
    return Fail("a recording is not for a terminal. Give -o a file, or redirect stdout.");

  const auto make_recorder = [&](const pb::Header& header) {
    if (command.flight_recorder.last_ns > 0)
      return MakeFlightRecorder(command.flight_recorder, command.output, header);
    // The view must not hold stdout: in the background, that would keep its reader waiting.
    return MakePrinter({.view = command.live.view,
                        .output = "/dev/null",
                        .only_summary = true,
                        .recording = command.output},
                       header);
  };
  return RunLiveTrace(command.live, SpecsAsTyped(command.specs),
                      {.make_consumer = make_recorder,
                       .needs_stdout = writes_to_stdout,
                       .runs_when_detached = true});
}

}  // namespace pmud
