#include "daemon/session/local_trace.h"

#include <sys/socket.h>

#include "common/clock.h"
#include "common/limits.h"

namespace pmud {

Task<Result<std::shared_ptr<LocalTrace>>> LocalTrace::Start(TracePlan plan,
                                                            std::shared_ptr<Services> services) {
  const Executor& executor = services->daemon_state.executor;
  auto trace = std::make_shared<LocalTrace>();
  trace->services_ = services;
  PMUD_CO_ASSIGN(auto ends, MakeSocketPair());
  PMUD_CO_ASSIGN(trace->sessions_end_,
                 AsyncChannel::Open(executor, std::move(ends.first), kMaxRequestBytes));
  PMUD_CO_ASSIGN(trace->own_end_,
                 AsyncChannel::Open(executor, std::move(ends.second), kMaxReplyBytes));
  PMUD_CO_ASSIGN(trace->session_,
                 co_await Session::Start(std::move(plan), *services, *trace->sessions_end_));
  trace->listing_ = trace->session_->listing();
  co_return trace;
}

Task<Result<>> LocalTrace::Run(std::function<Result<>(pb::Reply&)> on_reply) {
  Result<> produced;
  Result<> consumed;
  co_await RunTogether(Produce(produced), Consume(on_reply, consumed));
  own_end_.reset();
  sessions_end_.reset();
  co_return produced.ok() || produced.error().code == EPIPE ? consumed : produced;
}

Task<> LocalTrace::Produce(Result<>& outcome) {
  outcome = co_await session_->Run();
  session_.reset();
  shutdown(sessions_end_->channel().fd(), SHUT_WR);
}

Task<> LocalTrace::Consume(const std::function<Result<>(pb::Reply&)>& on_reply, Result<>& outcome) {
  for (pb::Reply reply; !reply.has_summary();) {
    outcome = co_await own_end_->Receive(reply, kMaxDurationNs);
    if (outcome.ok() && reply.has_tally() && ++tallies_ < tallies_wanted_) SendTallyRequest();
    if (outcome.ok()) outcome = on_reply(reply);
    if (!outcome.ok()) break;
  }
  own_end_->Close();
}

void LocalTrace::Stop() {
  if (session_) session_->Stop();
}

// One that is on its way may have been made before now.
uint64_t LocalTrace::AskForTally() {
  const bool is_awaited = tallies_wanted_ > tallies_;
  if (!is_awaited && session_) SendTallyRequest();
  return tallies_wanted_ = tallies_ + (is_awaited ? 2 : 1);
}

void LocalTrace::SendTallyRequest() {
  pb::Request request;
  request.mutable_tally();
  own_end_->channel().Queue(request);
  (void)own_end_->channel()
      .TryFlush();  // it has room, and a session that has ended sends its summary
}

}  // namespace pmud
