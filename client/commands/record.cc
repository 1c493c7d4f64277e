#include <unistd.h>

#include "client/commands/commands.h"
#include "client/live/flight_recorder.h"
#include "client/live/printer.h"

namespace pmud {

Result<int> Record(const Options& options) {
  if (options.output.empty() && isatty(STDOUT_FILENO) == 1) {
    return Fail("a recording is not for a terminal. Give -o a file, or redirect stdout.");
  }
  return RunLiveTrace(options, [&](const pb::Header& header) {
    return options.window.last_ns > 0 ? MakeFlightRecorder(options, header)
                                      : MakePrinter(options, header, options.output);
  });
}

}  // namespace pmud
