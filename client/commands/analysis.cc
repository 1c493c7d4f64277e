// pmuclient leaks and locks: live traces whose probes are chosen by client/leaks or client/locks.
#include "client/commands/commands.h"
#include "client/formats/analyses.h"
#include "client/leaks/allocators.h"
#include "client/leaks/leaks_view.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"
#include "client/locks/lock_functions.h"

namespace pmud {

Result<int> RunCommand(const AnalysisCommand& command) {
  LiveOptions live = command.live;
  const std::string& subject = live.request.subject;
  PMUD_TRY(CheckAnalysisView(subject, live.view));
  live.request.returns = true;
  live.request.progress = true;

  const auto plan_specs = [&](FileFinder& finder) -> Result<std::vector<PlannedSpec>> {
    PMUD_ASSIGN(const auto files, FilesToSearch(live.targets, command.libraries, finder));
    return subject == kLeaksSubject ? AllocatorSpecs(files) : LockSpecs(files);
  };
  PrinterOptions printer{.view = live.view, .output = command.output};
  if (!command.recording.empty()) printer.recording = command.recording;
  const auto make_printer = [&](const pb::Header& header) { return MakePrinter(printer, header); };
  const bool needs_stdout = command.output.empty() && !live.view.format.is_text();
  return RunLiveTrace(live, plan_specs,
                      {.make_consumer = make_printer, .needs_stdout = needs_stdout});
}

}  // namespace pmud
