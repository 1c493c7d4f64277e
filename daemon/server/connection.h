// One client's conversation: a greeting, one request, and its replies.
#pragma once

#include <map>
#include <memory>

#include "daemon/access/authorize.h"
#include "daemon/async/async_channel.h"
#include "daemon/files/passed_files.h"
#include "daemon/state/services.h"

namespace pmud {

class DetachedSession;
class Session;

// What the server shares with its connections.
struct Lobby {
  DaemonState& daemon_state;
  std::optional<AllowedGroup> group;
  std::map<uint64_t, std::shared_ptr<DetachedSession>> detached;
  uint64_t refusals = 0;
  // It is this one client's daemon, and ends with it.
  bool is_private = false;
};

class Connection {
 public:
  Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Quota quota, Lobby& lobby);
  ~Connection();

  Task<> Serve();

  // Ends a trace in good order, now or as soon as it has begun.
  void Stop();
  // For a client that will not read.
  void Close() { client_->Close(); }

 private:
  Task<Result<>> Converse();
  Task<Result<>> Greet();
  Result<Rights> Admit(const pb::Request& request);
  Task<Result<>> Answer(const pb::Request& request, PassedFiles passed);
  Task<Result<>> Trace(const pb::TraceRequest& request, PassedFiles passed);
  Task<Result<>> Rejoin(uint64_t id, bool ends_it);

  std::unique_ptr<AsyncChannel> client_;
  const Caller caller_;
  const Quota quota_;
  Lobby& lobby_;
  std::shared_ptr<Services> services_;
  std::unique_ptr<Session> session_;
  bool is_stopping_ = false;
};

}  // namespace pmud
