// pmuclient opencl: a live trace whose probes are chosen by client/opencl rather than by the user.
#include "client/commands/commands.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"
#include "client/opencl/functions.h"
#include "client/opencl/probes.h"
#include "common/limits.h"

namespace pmud {

Result<int> RunCommand(const OpenClCommand& command) {
  LiveOptions live = command.live;
  live.request.subject = kOpenClSubject;
  live.request.returns = true;
  // A program's source or binary is captured as a value, and should be whole.
  live.request.max_value_bytes = kMaxValueBytes;
  if (command.opencl.device_time) PMUD_TRY(AddLayerToEnvironment());

  PrinterOptions printer{.view = live.view, .output = command.output};
  if (!command.recording.empty()) printer.recording = command.recording;
  const auto make_printer = [&](const pb::Header& header) { return MakePrinter(printer, header); };
  const auto plan_specs = [&](FileFinder& finder) { return OpenClSpecs(command.opencl, finder); };
  const bool needs_stdout = command.output.empty() && !live.view.format.is_text();
  return RunLiveTrace(live, plan_specs,
                      {.make_consumer = make_printer, .needs_stdout = needs_stdout});
}

}  // namespace pmud
