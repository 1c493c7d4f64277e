// One client's conversation: a greeting, one request, and its replies.
#pragma once

#include <memory>

#include "daemon/server/authorize.h"
#include "daemon/session/async_channel.h"
#include "daemon/session/passed_files.h"
#include "daemon/session/services.h"

namespace pmud {

class Session;

class Connection {
 public:
  Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Services& services);
  ~Connection();

  Task<> Serve();

  // Ends a trace in good order, now or as soon as it has begun.
  void Stop();
  // For a client that will not read.
  void Close() { client_->Close(); }

 private:
  Task<Result<>> Converse();
  Task<Result<>> Greet();
  Task<Result<>> Trace(const pb::TraceRequest& request, PassedFiles passed);

  std::unique_ptr<AsyncChannel> client_;
  const Caller caller_;
  Services& services_;
  std::unique_ptr<Session> session_;
  bool has_request_ = false;
  bool is_stopping_ = false;
};

}  // namespace pmud
