// Serves one client. A connection carries one request:
//
//   1. Each side sends a Hello. A client that may not use the daemon is refused here.
//   2. The client sends its descriptors and its request.
//   3. Connection::Dispatch passes the request on: a trace is planned and run as a Session or a
//      DetachedSession, and the requests that only ask something go to queries.h.
//
// An error at any step becomes the last reply. proto/README.md describes the messages.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "daemon/access/authorize.h"
#include "daemon/async/async_channel.h"
#include "daemon/files/passed_files.h"
#include "daemon/state/services.h"

namespace pmud {

class DetachedSession;
class Session;

// What the server shares with its connections.
struct ServerState {
  DaemonState& daemon_state;
  std::optional<AllowedGroup> group;
  std::map<uint64_t, std::shared_ptr<DetachedSession>> detached;  // By session id.
  uint64_t refusals = 0;    // Clients that were refused for who they are, or for a quota.
  bool is_private = false;  // As in ServerOptions.
};

class Connection {
 public:
  Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Quota quota, ServerState& server);
  ~Connection();

  // Finishes when the last reply has been sent, or the client has gone.
  Task<> Serve();

  // Ends the client's trace in good order, now or as soon as it has begun. A client that has made
  // no request yet is disconnected.
  void Stop();
  // Disconnects a client that does not read its replies.
  void Close() { client_->Close(); }

 private:
  Task<Result<>> ServeRequest();
  Task<Result<>> ExchangeHellos();
  Task<Result<>> ReceiveRequest(pb::Request& request);
  Result<Rights> RightsFor(const pb::Request& request);
  Task<Result<>> Dispatch(const pb::Request& request, PassedFiles passed);

  Task<Result<>> RunTrace(const pb::TraceRequest& request, PassedFiles passed);
  Task<Result<>> AttachToSession(uint64_t id);
  Task<Result<>> EndSession(uint64_t id);
  Task<Result<>> ListSessions();
  Task<Result<>> RunDoctor();

  // Fails for a standing probe, which no client may watch or end.
  Result<std::shared_ptr<Listing>> FindSession(uint64_t id) const;
  // Returns null unless the session is a detached one.
  std::shared_ptr<DetachedSession> FindDetached(uint64_t id) const;

  std::unique_ptr<AsyncChannel> client_;
  const Caller caller_;
  const Quota quota_;
  ServerState& server_;
  std::shared_ptr<Services> services_;  // Null until the request has been authorized.
  std::unique_ptr<Session> session_;
  bool is_stopping_ = false;
};

}  // namespace pmud
