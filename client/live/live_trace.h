// Runs a trace: starts the command and the session, passes on each frame, and stops on a signal.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "client/cli/command_options.h"
#include "client/live/trace_request.h"
#include "common/result.h"
#include "trace/decoder.h"

namespace pmud {

// What a command does with the trace.
class PacketConsumer {
 public:
  virtual ~PacketConsumer() = default;

  // Gets every frame, decoded, right after Keep has had its bytes.
  virtual TraceSink& sink() = 0;
  virtual Result<> Keep(std::string_view frame) = 0;
  // The totals up to now have come.
  virtual void Tick() {}
  virtual Result<> Flush() = 0;

  // For a flight recorder: SIGUSR1 has come; whether to ask the daemon for a tally; its answer.
  virtual void OnUserSignal() {}
  virtual bool TakeWishForTally() { return false; }
  virtual void OnTally(const pb::Summary& /*tally*/) {}
};

// The consumer is made only once the probes are armed, so a mistake costs the user no file. Returns
// the exit status.
using MakeConsumer = std::function<Result<std::unique_ptr<PacketConsumer>>(const pb::Header&)>;
Result<int> RunLiveTrace(const Options& options, const MakeConsumer& make_consumer,
                         SpecPlanner plan_specs = SpecsAsTyped);

// For attach and stop, once the daemon has described the session.
Result<int> WatchSession(const Options& options, std::unique_ptr<DaemonLink> daemon,
                         const MakeConsumer& make_consumer);

}  // namespace pmud
