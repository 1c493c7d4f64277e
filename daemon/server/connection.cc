#include "daemon/server/connection.h"

#include <algorithm>

#include "common/clock.h"
#include "common/limits.h"
#include "daemon/log/log.h"
#include "daemon/server/cleaning.h"
#include "daemon/server/detached_session.h"
#include "daemon/server/diagnosis.h"
#include "daemon/server/queries.h"
#include "daemon/session/session.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr uint64_t kRequestTimeoutNs = 60 * kNsPerSecond;

Error NotDetachedError(uint64_t id) {
  return Fail("session {} belongs to its own client. Start one with --detach to share it.", id);
}

Result<> AddDebugFolders(const pb::Request& request, const PassedFiles& passed,
                         SymbolizerClient& symbolizer) {
  if (static_cast<size_t>(request.debug_folders_size()) > kMaxDebugFolders)
    return Fail("the request has more than the limit of {} debug folders", kMaxDebugFolders);
  for (const pb::Folder& named : request.debug_folders()) {
    PMUD_ASSIGN(Fd folder, passed.Descriptor(named.descriptor()));
    symbolizer.AddDebugFolder({std::move(folder), named.path().substr(0, kMaxNameBytes)});
  }
  return Ok{};
}

}  // namespace

Connection::Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Quota quota,
                       ServerState& server)
    : client_(std::move(client)),
      caller_(std::move(caller)),
      quota_(std::move(quota)),
      server_(server) {
  server_.daemon_state.clients.insert({caller_.uid, caller_.pid});
}

Connection::~Connection() {
  // The process may have other connections, so only one of its entries is erased.
  std::multiset<ClientProcess>& clients = server_.daemon_state.clients;
  clients.erase(clients.find({caller_.uid, caller_.pid}));
}

void Connection::Stop() {
  is_stopping_ = true;
  if (session_) session_->Stop();
  if (!services_) Close();
}

Task<> Connection::Serve() {
  const Result<> outcome = co_await ServeRequest();
  session_.reset();
  if (outcome.ok()) co_return;
  const Error& error = outcome.error();
  if (error.code == EPIPE) co_return;  // The client has gone.

  if (error.code == EDQUOT) ++server_.refusals;
  LogRefusal(fmt::format("audit: refused uid={} pid={} cause={}", caller_.uid, caller_.pid,
                         error.message));
  pb::Reply reply;
  reply.set_error(error.message);
  reply.set_is_wrong_usage(error.code == kWrongUsage);
  (void)co_await client_->Send(reply);  // This fails only if the client has gone.
}

Task<Result<>> Connection::ServeRequest() {
  PMUD_CO_TRY(co_await ExchangeHellos());
  pb::Request request;
  PMUD_CO_TRY(co_await ReceiveRequest(request));
  PMUD_CO_ASSIGN(Rights rights, RightsFor(request));
  services_ = std::make_shared<Services>(server_.daemon_state, std::move(rights), quota_);
  PassedFiles passed(client_->channel().TakeDescriptors());
  PMUD_CO_TRY(AddDebugFolders(request, passed, services_->symbolizer));
  co_return co_await Dispatch(request, std::move(passed));
}

Task<Result<>> Connection::ExchangeHellos() {
  pb::Request request;
  PMUD_CO_TRY(co_await client_->Receive(request, kRequestTimeoutNs));
  if (request.hello().protocol_version() == 0) {
    co_return Fail("the first message must be a Hello with a protocol version");
  }
  PMUD_CO_TRY(RightsFor(request));
  pb::Reply reply;
  reply.mutable_hello()->set_protocol_version(
      std::min(request.hello().protocol_version(), kProtocolVersion));
  reply.mutable_hello()->set_software_version(PMUD_VERSION);
  reply.mutable_hello()->set_revision(kProtocolRevision);
  co_return co_await client_->Send(reply);
}

// Reads past the messages that only carry descriptors. No request needs more of those than it may
// have descriptors, so a client cannot hold its connection for ever by sending them.
Task<Result<>> Connection::ReceiveRequest(pb::Request& request) {
  for (size_t skipped = 0; skipped <= kMaxDescriptorsPerConnection; ++skipped) {
    PMUD_CO_TRY(co_await client_->Receive(request, kRequestTimeoutNs));
    if (!request.has_descriptors()) break;
  }
  co_return Ok{};
}

Result<Rights> Connection::RightsFor(const pb::Request& request) {
  const bool touches_processes = request.has_trace() || request.has_clean();
  const RequestKind kind = touches_processes ? RequestKind::kTrace : RequestKind::kQuery;
  Result<Rights> rights = Authorize(caller_, server_.group, kind);
  if (!rights.ok()) ++server_.refusals;
  return rights;
}

Task<Result<>> Connection::Dispatch(const pb::Request& request, PassedFiles passed) {
  switch (request.kind_case()) {
    case pb::Request::kTrace:
      co_return co_await RunTrace(request.trace(), std::move(passed));
    case pb::Request::kAttach:
      co_return co_await AttachToSession(request.attach().id());
    case pb::Request::kEnd:
      co_return co_await EndSession(request.end().id());
    case pb::Request::kSessions:
      co_return co_await ListSessions();
    case pb::Request::kDoctor:
      co_return co_await RunDoctor();
    case pb::Request::kList:
      co_return co_await AnswerList(request.list(), passed, *services_, *client_);
    case pb::Request::kExplain:
      co_return co_await AnswerExplain(request.explain(), passed, *services_, *client_);
    case pb::Request::kInspect:
      co_return co_await AnswerInspect(request.inspect(), passed, *services_, *client_);
    case pb::Request::kClean:
      co_return co_await AnswerClean(request.clean(), passed, *services_, *client_);
    case pb::Request::kEvents:
      co_return co_await AnswerEvents(*client_);
    default:
      co_return Fail("pmud " PMUD_VERSION
                     " expected a request that it knows. Is the client newer?");
  }
}

Task<Result<>> Connection::RunTrace(const pb::TraceRequest& request, PassedFiles passed) {
  if (request.detach() && server_.is_private)
    co_return Fail("a detached session needs a pmud that stays. Start one.");
  const std::vector<std::string> notices = co_await CleanBeforeTrace(request, passed, *services_);
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, Purpose::kTrace, passed, *services_));
  plan.notices.insert(plan.notices.begin(), notices.begin(), notices.end());
  passed = PassedFiles({});  // This closes the descriptors. The plan has its own copies.

  if (request.detach()) {
    PMUD_CO_ASSIGN(const auto detached, co_await DetachedSession::Start(
                                            std::move(plan), request.backlog_bytes(), services_));
    server_.detached[detached->info().id()] = detached;
    if (is_stopping_) detached->Stop();
    co_return co_await AttachToSession(detached->info().id());
  }
  PMUD_CO_ASSIGN(session_, co_await Session::Start(std::move(plan), *services_, *client_));
  if (is_stopping_) session_->Stop();
  co_return co_await session_->Run();
}

Result<std::shared_ptr<Listing>> Connection::FindSession(uint64_t id) const {
  PMUD_ASSIGN(std::shared_ptr<Listing> entry,
              server_.daemon_state.sessions.Find(id, services_->rights));
  if (entry->info.state() == pb::SessionInfo::STATE_STANDING) {
    return Fail(
        "session {} is a standing probe. Read its metrics, or take it out of the config and "
        "reload.",
        id);
  }
  return entry;
}

std::shared_ptr<DetachedSession> Connection::FindDetached(uint64_t id) const {
  const auto found = server_.detached.find(id);
  return found == server_.detached.end() ? nullptr : found->second;
}

Task<Result<>> Connection::AttachToSession(uint64_t id) {
  PMUD_CO_TRY(FindSession(id));
  const std::shared_ptr<DetachedSession> detached = FindDetached(id);
  if (!detached) co_return NotDetachedError(id);
  PMUD_CO_TRY(co_await detached->Serve(*client_, DetachedSession::Client::kWatches));
  co_return Ok{};
}

Task<Result<>> Connection::EndSession(uint64_t id) {
  PMUD_CO_ASSIGN(const std::shared_ptr<Listing> entry, FindSession(id));
  if (entry->stop) {
    Log(fmt::format("audit: session={} stopped by uid={} pid={}", id, caller_.uid, caller_.pid));
    entry->stop();
  }

  const std::shared_ptr<DetachedSession> detached = FindDetached(id);
  if (!detached) {
    if (entry->info.state() != pb::SessionInfo::STATE_CONNECTED) co_return NotDetachedError(id);
    // The rest of the trace goes to the session's own client.
    pb::Reply reply;
    *reply.mutable_session() = entry->info;
    co_return co_await client_->Send(reply);
  }

  // The backlog is kept until a client confirms that it has saved it, or the session has failed.
  const Result<bool> is_saved = co_await detached->Serve(*client_, DetachedSession::Client::kEnds);
  const bool can_forget = is_saved.ok() ? *is_saved : detached->has_failed();
  if (can_forget) server_.detached.erase(id);
  if (!is_saved.ok()) co_return is_saved.error();
  co_return Ok{};
}

Task<Result<>> Connection::ListSessions() {
  pb::Reply reply;
  *reply.mutable_sessions() = server_.daemon_state.sessions.List(services_->rights);
  co_return co_await client_->Send(reply);
}

Task<Result<>> Connection::RunDoctor() {
  // The checks load and attach probes, so they count as a session while they run.
  PMUD_CO_ASSIGN(Share quota_share, quota_.sessions.Take(1));
  pb::Reply reply;
  *reply.mutable_diagnosis() = co_await Diagnose(*services_);
  quota_share.reset();
  co_return co_await client_->Send(reply);
}

}  // namespace pmud
