// The consumer for record --last. A rare event cannot be caught by recording for hours, so this
// keeps only the latest window of the trace, in memory. It writes the window at SIGUSR1, when a
// sample matches --trigger, and at the end.
//
// Each window is a whole recording, and appears under its name only once it is complete. The latest
// is FILE, and earlier ones move to FILE.1, FILE.2 and so on. None is ever overwritten.
#pragma once

#include <memory>
#include <string>

#include "client/live/live_options.h"
#include "client/live/packet_consumer.h"

namespace pmud {

Result<std::unique_ptr<PacketConsumer>> MakeFlightRecorder(const FlightRecorderOptions& options,
                                                           std::string path,
                                                           const pb::Header& header);

}  // namespace pmud
