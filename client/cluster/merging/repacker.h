// A recording of one host is the daemon's packets as they came. A merged trace has no packets of
// its own, so this makes them from its samples, and hands them to the consumer that saves them.
#pragma once

#include <memory>

#include "client/live/packet_consumer.h"

namespace pmud {

// What goes into the result's sink reaches the sink of `recorder` too.
std::unique_ptr<PacketConsumer> MakeRepacker(std::unique_ptr<PacketConsumer> recorder);

}  // namespace pmud
