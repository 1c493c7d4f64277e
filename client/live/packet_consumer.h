// A live trace arrives from the daemon as packets. A PacketConsumer is what a command does with
// them: printer.h shows or saves them, and flight_recorder.h keeps the latest in memory.
#pragma once

#include <string_view>

#include "client/views/view.h"
#include "common/result.h"
#include "proto/control.pb.h"
#include "trace/decoder.h"

namespace pmud {

class PacketConsumer {
 public:
  virtual ~PacketConsumer() = default;

  // For each packet, Keep gets its bytes, then the sink gets its decoded content, and then Flush is
  // called. A failure ends the trace.
  virtual Result<> Keep(std::string_view packet) = 0;
  virtual TraceSink& sink() = 0;
  virtual Result<> Flush() = 0;

  // Called at each --interval, once the totals up to that moment have come.
  virtual void Tick(const pb::Tick& /*tick*/) {}
  // Called before each wait, for a view that takes keys.
  virtual ViewNeeds Attend() { return {}; }

  // The rest is for the flight recorder. It writes a window at SIGUSR1, and for that it first needs
  // the daemon's counts of hits and losses so far. The relay of kubectl pmud asks for those too.
  virtual bool is_flight_recorder() const { return false; }
  virtual void OnUserSignal() {}
  virtual bool WantsHitCounts() const { return false; }
  virtual void OnHitCountsRequested() {}
  virtual void OnHitCounts(const pb::Summary& /*counts*/) {}
};

}  // namespace pmud
