// Runs a live trace from the client's side. It prepares the target command, sends the request,
// releases the command once the probes are attached, and hands each packet to a consumer until the
// daemon sends its summary. Ctrl-C asks the daemon to stop, so the summary still comes.
//
//   const auto make_printer = [&](const pb::Header& header) { return MakePrinter(how, header); };
//   return RunLiveTrace(options, SpecsAsTyped(specs), {.make_consumer = make_printer});
#pragma once

#include <functional>
#include <memory>

#include "client/connection/daemon_link.h"
#include "client/live/live_options.h"
#include "client/live/packet_consumer.h"
#include "client/live/trace_request.h"
#include "common/result.h"

namespace pmud {

// `timeout` signals both the client and its group, so it takes a third signal to show that the
// user has lost patience.
inline constexpr int kMaxStopSignals = 3;

// It is called only once the probes are attached, so a mistake in the request costs the user no
// file.
using MakeConsumer = std::function<Result<std::unique_ptr<PacketConsumer>>(const pb::Header&)>;

// Where a live trace goes.
struct TraceDestination {
  MakeConsumer make_consumer;
  // Whether the consumer writes something to stdout that the target command's output would corrupt.
  // The command's stdout then goes to stderr.
  bool needs_stdout = false;
  // With --detach: whether a copy of this client stays in the background to run the consumer.
  bool runs_when_detached = false;
};

// Returns the target command's exit status, or 0 if there is no command.
Result<int> RunLiveTrace(const LiveOptions& options, const SpecPlanner& plan_specs,
                         const TraceDestination& destination);

// These show a detached session. The daemon must have accepted the request to attach to it, or to
// end it.
Result<> WatchSession(std::unique_ptr<DaemonLink> daemon, const MakeConsumer& make_consumer);
Result<> WatchSessionEnd(std::unique_ptr<DaemonLink> daemon, uint64_t session,
                         const MakeConsumer& make_consumer);

}  // namespace pmud
