#include "daemon/server/connection.h"

#include <algorithm>

#include "common/clock.h"
#include "common/expression.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/server/diagnosis.h"
#include "daemon/server/queries.h"
#include "daemon/session/log.h"
#include "daemon/session/session.h"

namespace pmud {
namespace {

constexpr uint64_t kRequestTimeoutNs = 60 * kNsPerSecond;

}  // namespace

Connection::Connection(std::unique_ptr<AsyncChannel> client, Caller caller, Services& services)
    : client_(std::move(client)), caller_(caller), services_(services) {
  services_.clients.insert(caller_.pid);
}

Connection::~Connection() { services_.clients.erase(services_.clients.find(caller_.pid)); }

void Connection::Stop() {
  is_stopping_ = true;
  if (session_) session_->Stop();
  if (!has_request_) Close();
}

Task<> Connection::Serve() {
  const Result<> outcome = co_await Converse();
  session_.reset();
  if (outcome.ok() || outcome.error().code == EPIPE) co_return;
  Log(fmt::format("client {}: {}", caller_.pid, outcome.error().message));
  pb::Reply reply;
  reply.set_error(outcome.error().message);
  reply.set_is_wrong_usage(outcome.error().code == kWrongUsage);
  (void)co_await client_->Send(reply);  // a client that has left needs no reason
}

Task<Result<>> Connection::Greet() {
  pb::Request request;
  PMUD_CO_TRY(co_await client_->Receive(request, kRequestTimeoutNs));
  if (request.hello().protocol_version() == 0) {
    co_return Fail("the first message must be a Hello with a protocol version");
  }
  PMUD_CO_TRY(Authorize(caller_, request));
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
  PMUD_CO_TRY(Authorize(caller_, request));
  has_request_ = true;

  PassedFiles passed(client_->channel().TakeDescriptors());
  if (request.has_trace()) co_return co_await Trace(request.trace(), std::move(passed));
  if (request.has_list()) co_return co_await List(request.list(), passed, services_, *client_);
  if (request.has_explain())
    co_return co_await Explain(request.explain(), passed, services_, *client_);
  if (request.has_inspect())
    co_return co_await Inspect(request.inspect(), passed, services_, *client_);
  if (request.has_events()) co_return co_await Events(*client_);
  if (!request.has_doctor()) {
    co_return Fail("pmud " PMUD_VERSION " expected a request that it knows. Is the client newer?");
  }
  pb::Reply reply;
  *reply.mutable_diagnosis() = co_await Diagnose(services_);
  co_return co_await client_->Send(reply);
}

Task<Result<>> Connection::Trace(const pb::TraceRequest& request, PassedFiles passed) {
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, Purpose::kTrace, passed, services_));
  passed = PassedFiles({});  // the plan has its own descriptors
  Log(fmt::format("client {}: tracing {}, from {}", caller_.pid,
                  Counted(plan.probes.size(), "probe"), plan.ProbeName(0)));
  PMUD_CO_ASSIGN(session_, co_await Session::Start(std::move(plan), services_, *client_));
  if (is_stopping_) session_->Stop();
  co_return co_await session_->Run();
}

}  // namespace pmud
