// A session whose client is the daemon itself, for detached sessions and standing probes. It speaks
// the usual protocol over a socket pair, so Session needs no special case for either:
//
//   PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services));
//   co_return co_await trace->Run(on_reply);
#pragma once

#include <functional>
#include <memory>

#include "daemon/session/session.h"

namespace pmud {

class LocalTrace {
 public:
  // On success the probes are in place, and hits count.
  static Task<Result<std::shared_ptr<LocalTrace>>> Start(TracePlan plan,
                                                         std::shared_ptr<Services> services);

  // Passes on each packet and tally, and lastly the summary. An error from `on_reply` ends the
  // trace.
  Task<Result<>> Run(std::function<Result<>(pb::Reply&)> on_reply);
  void Stop();

  // A tally is a summary of the trace so far. This asks for one, and returns the value that
  // tallies() will have once one has come that covers all hits up to now.
  uint64_t AskForTally();
  uint64_t tallies() const { return tallies_; }

  const std::shared_ptr<Listing>& listing() const { return listing_; }

 private:
  Task<> RunSession(Result<>& outcome);
  Task<> ReadReplies(const std::function<Result<>(pb::Reply&)>& on_reply, Result<>& outcome);
  void OnTally();
  void SendTallyRequest();

  std::shared_ptr<Services> services_;
  // The two ends of the socket pair.
  std::unique_ptr<AsyncChannel> session_end_;
  std::unique_ptr<AsyncChannel> client_end_;
  std::unique_ptr<Session> session_;
  std::shared_ptr<Listing> listing_;
  uint64_t tallies_ = 0;
  uint64_t tallies_wanted_ = 0;
};

}  // namespace pmud
