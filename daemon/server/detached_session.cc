#include "daemon/server/detached_session.h"

#include "common/clock.h"
#include "common/limits.h"

namespace pmud {

Task<Result<std::shared_ptr<DetachedSession>>> DetachedSession::Start(
    TracePlan plan, uint64_t backlog_bytes, std::shared_ptr<Services> services) {
  if (backlog_bytes == 0) backlog_bytes = kDefaultBacklogBytes;
  PMUD_CO_ASSIGN(Share memory_share, services->quota.memory.Take(backlog_bytes));
  plan.listing.info.set_state(pb::SessionInfo::STATE_DETACHED);
  PMUD_CO_ASSIGN(auto trace, co_await LocalTrace::Start(std::move(plan), services));
  const Executor& executor = services->daemon_state.executor;
  auto session = std::make_shared<DetachedSession>(std::move(trace), backlog_bytes,
                                                   std::move(memory_share), executor);
  StartTask(executor, FillBacklog(session));
  co_return session;
}

Task<> DetachedSession::FillBacklog(std::shared_ptr<DetachedSession> self) {
  const std::function<Result<>(pb::Reply&)> on_reply = [&](pb::Reply& reply) {
    return self->OnReply(reply);
  };
  self->end_result_ = co_await self->trace_->Run(on_reply);
  self->trace_->listing()->info.set_state(pb::SessionInfo::STATE_ENDED);
  self->NoteChange();
}

Result<> DetachedSession::OnReply(pb::Reply& reply) {
  if (reply.has_frame()) PMUD_TRY(backlog_.Add(std::move(*reply.mutable_frame())));
  if (reply.has_tally())
    latest_checkpoint_ = {.summary = reply.tally(), .end_packet = backlog_.end()};
  if (reply.has_summary())
    latest_checkpoint_ = {
        .summary = reply.summary(), .end_packet = backlog_.end(), .is_final = true};
  NoteChange();
  return Ok{};
}

void DetachedSession::NoteChange() {
  pb::SessionInfo& info = trace_->listing()->info;
  // Hits that are being added up in the kernel have not reached the backlog.
  const bool has_all_samples = !info.has_count_by() || latest_checkpoint_.is_final;
  if (has_all_samples) {
    info.set_samples(backlog_.samples());
    info.set_kept_samples(backlog_.kept_samples());
  }
  info.set_watchers(watchers_.size());
  for (Waiter* watcher : watchers_) watcher->Wake();
}

// Sends packets up to a checkpoint, and returns that with the summary as this client saw the trace.
// It is the session's last one, or the first that was made after the client asked to stop.
Task<Result<DetachedSession::Checkpoint>> DetachedSession::SendPackets(AsyncChannel& client,
                                                                       Waiter& waiter) {
  Backlog::Reader reader(backlog_);
  std::optional<uint64_t> awaited_tally;
  std::optional<Checkpoint> stop_at;
  pb::Reply reply;
  for (;;) {
    if (!awaited_tally) {
      // Any message from a watcher means that it wants to stop.
      pb::Request request;
      PMUD_CO_ASSIGN(const bool wants_to_stop, client.channel().TryReceive(request));
      if (wants_to_stop) awaited_tally = trace_->AskForTally();
    }
    const bool has_awaited_tally = awaited_tally && trace_->tallies() >= *awaited_tally;
    if (!stop_at && (end_result_ || has_awaited_tally)) stop_at = latest_checkpoint_;

    // A session that failed has no last summary, so everything that it left is sent.
    const uint64_t end_packet = stop_at && !has_failed() ? stop_at->end_packet : backlog_.end();
    PMUD_CO_ASSIGN(const bool has_packet, reader.Next(end_packet, *reply.mutable_frame()));
    if (has_packet) {
      PMUD_CO_TRY(co_await client.Send(reply));
    } else if (has_failed()) {
      co_return end_result_->error();
    } else if (stop_at) {
      stop_at->summary = reader.AdjustSummary(stop_at->summary);
      co_return *stop_at;
    }
    co_await waiter.Wait(has_packet ? 0 : kMaxDurationNs);
  }
}

Task<> DetachedSession::WaitForOtherWatchers(Waiter& waiter) {
  const uint64_t deadline_ns = NowNs() + 5 * kNsPerSecond;
  while (watchers_.size() > 1 && NowNs() < deadline_ns) co_await waiter.Wait(kNsPerSecond);
}

Task<Result<bool>> DetachedSession::Serve(AsyncChannel& client, Client kind) {
  PMUD_CO_ASSIGN(Waiter waiter, Waiter::Create(executor_));
  PMUD_CO_TRY(waiter.Watch(client.channel().fd()));
  watchers_.insert(&waiter);
  const auto remove_watcher = [this](Waiter* own) {
    watchers_.erase(own);
    NoteChange();
  };
  const std::unique_ptr<Waiter, decltype(remove_watcher)> remove_on_return(&waiter, remove_watcher);
  NoteChange();

  pb::Reply reply;
  *reply.mutable_session() = info();
  PMUD_CO_TRY(co_await client.Send(reply));
  PMUD_CO_ASSIGN(const Checkpoint checkpoint, co_await SendPackets(client, waiter));
  if (kind == Client::kEnds) co_await WaitForOtherWatchers(waiter);
  *reply.mutable_summary() = checkpoint.summary;
  PMUD_CO_TRY(co_await client.Send(reply));

  // Once the client has written everything out, it hangs up, or confirms that with an `end`.
  pb::Request confirmation;
  const Result<> received = co_await client.Receive(confirmation, kMaxDurationNs);
  const bool is_confirmed = received.ok() && confirmation.has_end();
  co_return is_confirmed&& checkpoint.is_final;
}

}  // namespace pmud
