// Runs one trace, from placing its probes to sending its summary:
//
//   PMUD_CO_ASSIGN(auto session, co_await Session::Start(std::move(plan), services, client));
//   co_return co_await session->Run();
//
// A slow client must lose only its own samples, and must not delay anything that keeps the targets
// safe. So two tasks share the work. Deliver moves samples to the client, and waits when the client
// does. Supervise never waits for the client: it follows mappings, maintains the engines, and stops
// the trace on time.
//
// The engines come from DaemonState::engines. The session does not know how they place a probe.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/async/async_channel.h"
#include "daemon/async/waiter.h"
#include "daemon/engine/engine.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/session/engine_list.h"
#include "daemon/session/sample_stream.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/state/services.h"
#include "daemon/threads/thread_monitor.h"
#include "daemon/why/call_explainer.h"

namespace pmud {

class Session final : private EngineHost {
 public:
  // On success the probes are in place, and hits count.
  static Task<Result<std::unique_ptr<Session>>> Start(TracePlan plan, Services& services,
                                                      AsyncChannel& client);
  ~Session() override;

  // Ends once the summary is sent or the client is gone.
  Task<Result<>> Run();

  // Hits stop counting at once. Those before are still delivered.
  void Stop();

  const std::shared_ptr<Listing>& listing() const { return listing_; }

 private:
  Session(TracePlan plan, Services& services, AsyncChannel& client, Waiter delivery_waiter,
          Waiter supervision_waiter);

  void AddNotice(std::string notice) override;
  void SetPaused(const Engine& engine, bool is_paused) override;
  void NoteGap() override;
  Task<Result<>> AddEngine(std::unique_ptr<Engine> engine, std::vector<uint32_t> probes) override;
  void RequestMaintenance() override { supervision_waiter_.Wake(); }
  bool reached_sample_limit() const override { return stream_ && stream_->reached_sample_limit(); }

  // These are in session_setup.cc.
  Task<Result<>> Prepare();
  Task<> CreateEngines(Result<>& outcome);
  Task<> CreateUnwinder(Result<>& outcome);
  Task<Result<>> AttachProbes();
  void TellOfPythons(Engine& engine);
  Result<> ReportDeclined(const std::vector<Declined>& declined);
  Result<> WatchDescriptors();
  Result<> WatchEngine(const Engine& engine);
  Result<> BeginTrace();
  void AddToSessionTable();

  // The task that delivers.
  Task<> Deliver(Result<>& outcome);
  Task<Result<>> DeliverUntilStop();
  Task<Result<>> DeliverTheRest();
  Task<Result<>> SendTallyIfDue();
  Task<Result<>> SendProgressIfDue();
  Task<TraceTotals> ReadTotals();

  // The task that supervises.
  Task<> Supervise();
  Task<> SuperviseUntilStop();
  Task<> MaintainCounters();
  Task<> MaintainEngines();
  void ListenToClient();
  void IgnoreOwnProcesses();

  // Files that change.
  Result<> CheckFilesAreUnchanged() const;
  void NoteReplacedFiles();

  TracePlan plan_;
  Services& services_;
  AsyncChannel& client_;
  Waiter delivery_waiter_;
  Waiter supervision_waiter_;

  // These three end on a background thread, which may outlive the session.
  std::shared_ptr<ThreadMonitor> threads_;
  std::shared_ptr<EngineList> engines_;
  std::shared_ptr<SchedulerWatch> scheduler_;  // Null without --why, as is the explainer.
  // Null unless the trace takes stacks.
  std::unique_ptr<Unwinder> unwinder_;
  std::unique_ptr<CallExplainer> explainer_;
  std::optional<SampleStream> stream_;
  std::shared_ptr<Listing> listing_;

  std::set<pid_t> ignored_;
  std::set<const Engine*> paused_engines_;
  uint64_t maintain_within_ns_ = UINT64_MAX;
  uint64_t next_progress_ns_ = 0;
  // When the client asked for the tally that it is waiting for.
  std::optional<uint64_t> tally_asked_ns_;
  bool is_stopping_ = false;
  bool is_supervising_ = true;
};

}  // namespace pmud
