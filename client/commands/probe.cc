// pmuclient probe, stat and top: show a live trace.
#include "client/commands/commands.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"

namespace pmud {

Result<int> RunCommand(const ProbeCommand& command) {
  const ViewOptions& view = command.live.view;
  const auto make_printer = [&](const pb::Header& header) {
    return MakePrinter({.view = view, .output = command.output}, header);
  };
  const bool needs_stdout = command.output.empty() && !view.format.is_text();
  return RunLiveTrace(command.live, SpecsAsTyped(command.specs),
                      {.make_consumer = make_printer, .needs_stdout = needs_stdout});
}

}  // namespace pmud
