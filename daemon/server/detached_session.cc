#include "daemon/server/detached_session.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kOthersPatienceNs = 5 * kNsPerSecond;

}  // namespace

Task<Result<std::shared_ptr<DetachedSession>>> DetachedSession::Start(
    TracePlan plan, uint64_t backlog_bytes, std::shared_ptr<Services> services) {
  if (backlog_bytes == 0) backlog_bytes = kDefaultBacklogBytes;
  PMUD_CO_ASSIGN(Share memory, services->quota.memory.Take(backlog_bytes));
  plan.listing.info.set_state(pb::SessionInfo::STATE_DETACHED);
  PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services));
  const Executor& executor = services->daemon_state.executor;
  auto session = std::make_shared<DetachedSession>(std::move(trace), backlog_bytes,
                                                   std::move(memory), executor);
  StartTask(executor, Keep(session));
  co_return session;
}

Task<> DetachedSession::Keep(std::shared_ptr<DetachedSession> self) {
  const std::function<Result<>(pb::Reply&)> on_reply = [&](pb::Reply& reply) {
    return self->OnReply(reply);
  };
  self->ending_ = co_await self->trace_->Run(on_reply);
  self->trace_->listing()->info.set_state(pb::SessionInfo::STATE_ENDED);
  self->NoteChange();
}

Result<> DetachedSession::OnReply(pb::Reply& reply) {
  if (reply.has_frame()) PMUD_TRY(backlog_.Add(std::move(*reply.mutable_frame())));
  if (reply.has_tally() || reply.has_summary())
    tally_ = {reply.has_tally() ? reply.tally() : reply.summary(), backlog_.end(),
              reply.has_summary()};
  NoteChange();
  return Ok{};
}

void DetachedSession::NoteChange() {
  pb::SessionInfo& info = trace_->listing()->info;
  info.set_samples(backlog_.samples());
  info.set_kept_samples(backlog_.kept_samples());
  info.set_watchers(watchers_.size());
  for (Waiter* watcher : watchers_) watcher->Wake();
}

Task<Result<DetachedSession::Tally>> DetachedSession::SendPackets(AsyncChannel& client,
                                                                  Waiter& waiter) {
  Backlog::Reader reader(backlog_);
  uint64_t awaited_tally = 0;
  std::optional<Tally> last;
  for (pb::Reply reply;;) {
    if (awaited_tally == 0) {
      pb::Request request;
      PMUD_CO_ASSIGN(const bool wants_end, client.channel().TryReceive(request));
      if (wants_end) awaited_tally = trace_->AskForTally();
    }
    if (!last && (ending_ || (awaited_tally != 0 && trace_->tallies() >= awaited_tally)))
      last = tally_;
    PMUD_CO_ASSIGN(
        const bool has_frame,
        reader.Next(last && !has_failed() ? last->end : backlog_.end(), *reply.mutable_frame()));
    if (has_frame) {
      PMUD_CO_TRY(co_await client.Send(reply));
    } else if (has_failed()) {
      co_return ending_->error();
    } else if (last) {
      last->summary = reader.Own(last->summary);
      co_return *last;
    }
    co_await waiter.Wait(has_frame ? 0 : kMaxDurationNs);
  }
}

Task<Result<bool>> DetachedSession::Serve(AsyncChannel& client, bool ends_it) {
  PMUD_CO_ASSIGN(Waiter waiter, Waiter::Create(executor_));
  PMUD_CO_TRY(waiter.Watch(client.channel().fd()));
  watchers_.insert(&waiter);
  const auto leave = [this](Waiter* own) {
    watchers_.erase(own);
    NoteChange();
  };
  const std::unique_ptr<Waiter, decltype(leave)> watching(&waiter, leave);
  NoteChange();

  pb::Reply reply;
  *reply.mutable_session() = info();
  PMUD_CO_TRY(co_await client.Send(reply));
  PMUD_CO_ASSIGN(const Tally tally, co_await SendPackets(client, waiter));
  const uint64_t deadline_ns = NowNs() + kOthersPatienceNs;
  while (ends_it && watchers_.size() > 1 && NowNs() < deadline_ns)
    co_await waiter.Wait(kNsPerSecond);
  *reply.mutable_summary() = tally.summary;
  PMUD_CO_TRY(co_await client.Send(reply));
  // A client hangs up, or says so, once it has written everything out.
  pb::Request receipt;
  const Result<> received = co_await client.Receive(receipt, kMaxDurationNs);
  co_return received.ok() && receipt.has_end() && tally.is_last;
}

}  // namespace pmud
