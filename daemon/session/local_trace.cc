#include "daemon/session/local_trace.h"

#include <sys/socket.h>

#include "common/limits.h"

namespace pmud {

Task<Result<std::shared_ptr<LocalTrace>>> LocalTrace::Start(TracePlan plan,
                                                            std::shared_ptr<Services> services) {
  const Executor& executor = services->daemon_state.executor;
  auto trace = std::make_shared<LocalTrace>();
  trace->services_ = services;
  PMUD_CO_ASSIGN(auto ends, MakeSocketPair());
  PMUD_CO_ASSIGN(trace->session_end_,
                 AsyncChannel::Open(executor, std::move(ends.first), kMaxRequestBytes));
  PMUD_CO_ASSIGN(trace->client_end_,
                 AsyncChannel::Open(executor, std::move(ends.second), kMaxReplyBytes));
  PMUD_CO_ASSIGN(trace->session_,
                 co_await Session::Start(std::move(plan), *services, *trace->session_end_));
  trace->listing_ = trace->session_->listing();
  co_return trace;
}

Task<Result<>> LocalTrace::Run(std::function<Result<>(pb::Reply&)> on_reply) {
  Result<> ran;
  Result<> read;
  co_await RunTogether(RunSession(ran), ReadReplies(on_reply, read));
  client_end_.reset();
  session_end_.reset();
  // A broken pipe only means that the reader gave up, and the reader knows why.
  const bool has_session_failed = !ran.ok() && ran.error().code != EPIPE;
  if (has_session_failed) co_return ran;
  co_return read;
}

Task<> LocalTrace::RunSession(Result<>& outcome) {
  outcome = co_await session_->Run();
  session_.reset();
  shutdown(session_end_->channel().fd(), SHUT_WR);
}

Task<> LocalTrace::ReadReplies(const std::function<Result<>(pb::Reply&)>& on_reply,
                               Result<>& outcome) {
  pb::Reply reply;
  while (!reply.has_summary()) {
    outcome = co_await client_end_->Receive(reply, kMaxDurationNs);
    if (!outcome.ok()) break;
    if (reply.has_tally()) OnTally();
    outcome = on_reply(reply);
    if (!outcome.ok()) break;
  }
  client_end_->Close();
}

void LocalTrace::Stop() {
  if (session_) session_->Stop();
}

uint64_t LocalTrace::AskForTally() {
  const bool is_one_on_its_way = tallies_wanted_ > tallies_;
  if (is_one_on_its_way) {
    // That one may have been made before now, so OnTally asks for another.
    tallies_wanted_ = tallies_ + 2;
  } else {
    tallies_wanted_ = tallies_ + 1;
    if (session_) SendTallyRequest();
  }
  return tallies_wanted_;
}

void LocalTrace::OnTally() {
  ++tallies_;
  if (tallies_ < tallies_wanted_) SendTallyRequest();
}

void LocalTrace::SendTallyRequest() {
  pb::Request request;
  request.mutable_tally();
  Channel& channel = client_end_->channel();
  channel.Queue(request);
  // The socket has room, so this fails only if the session has ended. Its summary is the answer
  // then.
  (void)channel.TryFlush();
}

}  // namespace pmud
