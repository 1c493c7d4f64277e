#include "client/commands/commands.h"
#include "client/live/printer.h"

namespace pmud {

Result<int> Probe(const Options& options) {
  return RunLiveTrace(options, [&](const pb::Header& header) {
    return MakePrinter(options, header, std::nullopt);
  });
}

}  // namespace pmud
