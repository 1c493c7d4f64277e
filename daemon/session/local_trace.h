// A session whose client is the daemon itself. It speaks the same protocol, over a socket pair, so
// detached sessions and standing probes need nothing of their own in a session.
#pragma once

#include <functional>
#include <memory>

#include "daemon/session/session.h"

namespace pmud {

class LocalTrace {
 public:
  // On success the probes are armed.
  static Task<Result<std::shared_ptr<LocalTrace>>> Start(TracePlan plan,
                                                         std::shared_ptr<Services> services);

  // Passes on each frame, tally and the summary, which is the last.
  Task<Result<>> Run(std::function<Result<>(pb::Reply&)> on_reply);
  void Stop();

  // Returns the number that tallies() will have once one has come that covers all hits up to now.
  uint64_t AskForTally();
  uint64_t tallies() const { return tallies_; }

  const std::shared_ptr<Listing>& listing() const { return listing_; }

 private:
  Task<> Produce(Result<>& outcome);
  Task<> Consume(const std::function<Result<>(pb::Reply&)>& on_reply, Result<>& outcome);
  void SendTallyRequest();

  std::shared_ptr<Services> services_;
  std::unique_ptr<AsyncChannel> sessions_end_;
  std::unique_ptr<AsyncChannel> own_end_;
  std::unique_ptr<Session> session_;
  std::shared_ptr<Listing> listing_;
  uint64_t tallies_ = 0;
  uint64_t tallies_wanted_ = 0;
};

}  // namespace pmud
