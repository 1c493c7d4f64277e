// A session that outlives the client that started it, as with `--detach`.
//
// Its packets go to a Backlog of bounded size. Any number of clients, the watchers, may attach and
// read that, each at its own pace. The session never waits for a watcher, so one that is too slow
// misses packets, and its summary counts their samples as lost.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "daemon/session/local_trace.h"
#include "trace/windows/backlog.h"

namespace pmud {

class DetachedSession {
 public:
  // If `backlog_bytes` is 0, the default is used.
  static Task<Result<std::shared_ptr<DetachedSession>>> Start(TracePlan plan,
                                                              uint64_t backlog_bytes,
                                                              std::shared_ptr<Services> services);
  DetachedSession(std::shared_ptr<LocalTrace> trace, uint64_t backlog_bytes, Share memory_share,
                  Executor executor)
      : trace_(std::move(trace)),
        backlog_(backlog_bytes),
        memory_share_(std::move(memory_share)),
        executor_(std::move(executor)) {}

  const pb::SessionInfo& info() const { return trace_->listing()->info; }
  void Stop() { trace_->Stop(); }
  bool has_failed() const { return end_result_ && !end_result_->ok(); }

  enum class Client {
    kWatches,
    // It has ended the session. It gets its summary only once the other watchers have left, or have
    // had some seconds to, so that their recordings are complete when it exits.
    kEnds,
  };

  // Sends the packets to a client, and then a summary: the session's last, or the one so far if the
  // client asks to stop watching. Returns whether the client has confirmed that it saved the trace
  // up to the session's end.
  Task<Result<bool>> Serve(AsyncChannel& client, Client kind);

 private:
  // A summary, and the point in the backlog up to which it counts.
  struct Checkpoint {
    pb::Summary summary;
    uint64_t end_packet = 0;
    bool is_final = false;
  };

  static Task<> FillBacklog(std::shared_ptr<DetachedSession> self);
  Result<> OnReply(pb::Reply& reply);
  Task<Result<Checkpoint>> SendPackets(AsyncChannel& client, Waiter& waiter);
  Task<> WaitForOtherWatchers(Waiter& waiter);
  // Updates the session's entry in the table, and wakes the watchers.
  void NoteChange();

  const std::shared_ptr<LocalTrace> trace_;
  Backlog backlog_;
  const Share memory_share_;
  const Executor executor_;
  Checkpoint latest_checkpoint_;
  std::optional<Result<>> end_result_;  // Set once the session has ended.
  std::set<Waiter*> watchers_;
};

}  // namespace pmud
