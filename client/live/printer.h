// The usual consumer of a live trace: it shows it, saves it, or does both.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/live/live_trace.h"

namespace pmud {

// Moves an earlier file to FILE.old. Only a recording is ever overwritten, and only the one before
// last.
Result<> MoveAside(const std::string& named);

// `recording` is a path, or empty for stdout. Each frame goes there as it arrives, so a killed
// client loses only what it had not received. For record, only the summary is shown.
Result<std::unique_ptr<PacketConsumer>> MakePrinter(const Options& options,
                                                    const pb::Header& header,
                                                    const std::optional<std::string>& recording);

}  // namespace pmud
