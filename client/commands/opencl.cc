#include <algorithm>
#include <cstdlib>

#include "client/commands/commands.h"
#include "client/live/printer.h"
#include "client/opencl/functions.h"
#include "common/text.h"

namespace pmud {
namespace {

// The command inherits it. The user's own layers stay.
Result<> AskForLayer() {
  const std::string variable(kLayersVariable);
  PMUD_ASSIGN(const std::string layer, LayerPath());
  const char* set = std::getenv(variable.c_str());
  const std::string others = set == nullptr ? "" : set;
  if (std::ranges::count(Split(others, ':'), layer) > 0) return Ok{};
  setenv(variable.c_str(), (others.empty() ? layer : layer + ':' + others).c_str(), 1);
  return Ok{};
}

}  // namespace

Result<int> OpenCl(const Options& options) {
  Options trace = options;
  trace.returns = true;
  trace.events.emplace();
  trace.max_value_bytes = kMaxValueBytes;
  if (options.opencl.device_time) PMUD_TRY(AskForLayer());
  const std::string& path = options.recording;
  const auto make_printer = [&](const pb::Header& header) {
    return MakePrinter(trace, header, path.empty() ? std::nullopt : std::optional(path));
  };
  return RunLiveTrace(trace, make_printer, OpenClSpecs);
}

}  // namespace pmud
