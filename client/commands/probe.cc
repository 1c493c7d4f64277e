// pmuclient probe, stat and top: show a live trace.
#include "client/commands/commands.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"
#include "client/terminal/command_terminal.h"

namespace pmud {

Result<int> RunCommand(const ProbeCommand& command) {
  LiveOptions live = command.live;
  if (live.view.has_screen && !live.targets.command.empty()) {
    PMUD_ASSIGN(live.view.command_terminal, CommandTerminal::Open());
  }
  const ViewOptions& view = live.view;
  const auto make_printer = [&](const pb::Header& header) {
    return MakePrinter({.view = view, .output = command.output}, header);
  };
  const bool needs_stdout = command.output.empty() && !view.format.is_text();
  return RunLiveTrace(live, SpecsAsTyped(command.specs),
                      {.make_consumer = make_printer, .needs_stdout = needs_stdout});
}

}  // namespace pmud
