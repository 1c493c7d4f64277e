#include "daemon/server/connection.h"

#include <algorithm>

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/log/log.h"
#include "daemon/server/detached_session.h"
#include "daemon/server/diagnosis.h"
#include "daemon/server/queries.h"
#include "daemon/session/session.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr uint64_t kRequestTimeoutNs = 60 * kNsPerSecond;

}  // namespace

Connection::Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Quota quota,
                       Lobby& lobby)
    : client_(std::move(client)),
      caller_(std::move(caller)),
      quota_(std::move(quota)),
      lobby_(lobby) {
  lobby_.daemon_state.clients.insert({caller_.uid, caller_.pid});
}

Connection::~Connection() {
  auto& clients = lobby_.daemon_state.clients;
  clients.erase(clients.find({caller_.uid, caller_.pid}));
}

void Connection::Stop() {
  is_stopping_ = true;
  if (session_) session_->Stop();
  if (!services_) Close();
}

Task<> Connection::Serve() {
  const Result<> outcome = co_await Converse();
  session_.reset();
  if (outcome.ok() || outcome.error().code == EPIPE) co_return;
  if (outcome.error().code == EDQUOT) ++lobby_.refusals;
  LogRefusal(fmt::format("audit: refused uid={} pid={} cause={}", caller_.uid, caller_.pid,
                         outcome.error().message));
  pb::Reply reply;
  reply.set_error(outcome.error().message);
  reply.set_is_wrong_usage(outcome.error().code == kWrongUsage);
  (void)co_await client_->Send(reply);  // a client that has left needs no reason
}

Result<Rights> Connection::Admit(const pb::Request& request) {
  Result<Rights> rights = Authorize(caller_, lobby_.group, request);
  if (!rights.ok()) ++lobby_.refusals;
  return rights;
}

Task<Result<>> Connection::Greet() {
  pb::Request request;
  PMUD_CO_TRY(co_await client_->Receive(request, kRequestTimeoutNs));
  if (request.hello().protocol_version() == 0) {
    co_return Fail("the first message must be a Hello with a protocol version");
  }
  PMUD_CO_TRY(Admit(request));
  pb::Reply reply;
  reply.mutable_hello()->set_protocol_version(
      std::min(request.hello().protocol_version(), kProtocolVersion));
  reply.mutable_hello()->set_software_version(PMUD_VERSION);
  co_return co_await client_->Send(reply);
}

Task<Result<>> Connection::Converse() {
  PMUD_CO_TRY(co_await Greet());
  pb::Request request;
  // No request needs more of these than it may have descriptors.
  for (size_t i = 0; i == 0 || (request.has_descriptors() && i <= kMaxDescriptorsPerConnection);
       ++i) {
    PMUD_CO_TRY(co_await client_->Receive(request, kRequestTimeoutNs));
  }
  PMUD_CO_ASSIGN(Rights rights, Admit(request));
  services_ = std::make_shared<Services>(lobby_.daemon_state, std::move(rights), quota_);
  PassedFiles passed(client_->channel().TakeDescriptors());
  co_return co_await Answer(request, std::move(passed));
}

Task<Result<>> Connection::Answer(const pb::Request& request, PassedFiles passed) {
  Services& services = *services_;
  if (request.has_trace()) co_return co_await Trace(request.trace(), std::move(passed));
  if (request.has_attach()) co_return co_await Rejoin(request.attach().id(), false);
  if (request.has_end()) co_return co_await Rejoin(request.end().id(), true);
  if (request.has_list()) co_return co_await List(request.list(), passed, services, *client_);
  if (request.has_explain())
    co_return co_await Explain(request.explain(), passed, services, *client_);
  if (request.has_inspect())
    co_return co_await Inspect(request.inspect(), passed, services, *client_);
  if (request.has_events()) co_return co_await Events(*client_);
  pb::Reply reply;
  if (request.has_sessions()) {
    *reply.mutable_sessions() = lobby_.daemon_state.sessions.List(services.rights);
  } else if (request.has_doctor()) {
    PMUD_CO_ASSIGN(const Share slot, quota_.sessions.Take(1));
    *reply.mutable_diagnosis() = co_await Diagnose(services);
  } else {
    co_return Fail("pmud " PMUD_VERSION " expected a request that it knows. Is the client newer?");
  }
  co_return co_await client_->Send(reply);
}

Task<Result<>> Connection::Trace(const pb::TraceRequest& request, PassedFiles passed) {
  if (request.detach() && lobby_.is_private)
    co_return Fail("a detached session needs a pmud that stays. Start one.");
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, Purpose::kTrace, passed, *services_));
  passed = PassedFiles({});  // the plan has its own descriptors
  if (request.detach()) {
    PMUD_CO_ASSIGN(const auto detached, co_await DetachedSession::Start(
                                            std::move(plan), request.backlog_bytes(), services_));
    lobby_.detached[detached->info().id()] = detached;
    if (is_stopping_) detached->Stop();
    co_return co_await Rejoin(detached->info().id(), false);
  }
  PMUD_CO_ASSIGN(session_, co_await Session::Start(std::move(plan), *services_, *client_));
  if (is_stopping_) session_->Stop();
  co_return co_await session_->Run();
}

Task<Result<>> Connection::Rejoin(uint64_t id, bool ends_it) {
  PMUD_CO_ASSIGN(const std::shared_ptr<Listing> listing,
                 lobby_.daemon_state.sessions.Find(id, services_->rights));
  if (listing->info.state() == pb::SessionInfo::STATE_STANDING)
    co_return Fail(
        "session {} is a standing probe. Read its metrics, or take it out of the config and "
        "reload.",
        id);
  if (ends_it && listing->stop) {
    Log(fmt::format("audit: session={} stopped by uid={} pid={}", id, caller_.uid, caller_.pid));
    listing->stop();
  }
  if (const auto found = lobby_.detached.find(id); found != lobby_.detached.end()) {
    const std::shared_ptr<DetachedSession> detached = found->second;
    const Result<bool> has_all = co_await detached->Serve(*client_, ends_it);
    if (ends_it && (has_all.ok() ? *has_all : detached->has_failed())) lobby_.detached.erase(id);
    co_return has_all.ok() ? Result<>(Ok{}) : has_all.error();
  }
  if (!ends_it || listing->info.state() != pb::SessionInfo::STATE_CONNECTED)
    co_return Fail("session {} belongs to its own client. Start one with --detach to share it.",
                   id);
  pb::Reply reply;
  *reply.mutable_session() = listing->info;
  co_return co_await client_->Send(reply);
}

}  // namespace pmud
