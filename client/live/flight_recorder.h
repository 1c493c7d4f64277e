// record --last: keeps a window of the trace in memory, and writes it when it is asked to.
//
// Each window is a whole recording, and appears at once. The latest is FILE, and earlier ones move
// to FILE.1, FILE.2 and so on. None is ever overwritten.
#pragma once

#include <memory>

#include "client/live/live_trace.h"

namespace pmud {

Result<std::unique_ptr<PacketConsumer>> MakeFlightRecorder(const Options& options,
                                                           const pb::Header& header);

}  // namespace pmud
