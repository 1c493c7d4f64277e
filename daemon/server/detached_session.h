// A session that outlives its client. It never waits for a watcher: its frames go to a backlog,
// which each watcher reads at their own pace.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "daemon/session/local_trace.h"
#include "trace/windows/backlog.h"

namespace pmud {

class DetachedSession {
 public:
  static Task<Result<std::shared_ptr<DetachedSession>>> Start(TracePlan plan,
                                                              uint64_t backlog_bytes,
                                                              std::shared_ptr<Services> services);
  DetachedSession(std::shared_ptr<LocalTrace> trace, uint64_t backlog_bytes, Share memory,
                  Executor executor)
      : trace_(std::move(trace)),
        backlog_(backlog_bytes),
        memory_(std::move(memory)),
        executor_(std::move(executor)) {}

  const pb::SessionInfo& info() const { return trace_->listing()->info; }
  void Stop() { trace_->Stop(); }
  bool has_failed() const { return ending_ && !ending_->ok(); }

  // Sends the frames and then a summary: the session's, or a tally if the client asks to stop.
  // For a client that `ends_it`, the summary comes once the others have left or have had some
  // seconds to, so that their recordings are whole. Returns whether nothing is left for this
  // client.
  Task<Result<bool>> Serve(AsyncChannel& client, bool ends_it);

 private:
  struct Tally {
    pb::Summary summary;
    uint64_t end = 0;  // of the frames that it covers
    bool is_last = false;
  };

  static Task<> Keep(std::shared_ptr<DetachedSession> self);
  Result<> OnReply(pb::Reply& reply);
  Task<Result<Tally>> SendPackets(AsyncChannel& client, Waiter& waiter);
  void NoteChange();

  const std::shared_ptr<LocalTrace> trace_;
  Backlog backlog_;
  const Share memory_;
  const Executor executor_;
  Tally tally_;
  std::optional<Result<>> ending_;  // set once it has ended, and then the tally is its summary
  std::set<Waiter*> watchers_;
};

}  // namespace pmud
