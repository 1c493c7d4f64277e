// The part of Session that makes its engines and places its probes.
#include <utility>

#include "common/clock.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/session/session.h"
#include "daemon/session/unwinder_setup.h"
#include "trace/session_state.h"

namespace pmud {

Task<Result<>> Session::Prepare() {
  plan_.instrumentation.ignored = services_.OwnProcesses();
  // The engines load while the symbolizer reads files for the unwinder.
  Result<> engines_created;
  Result<> unwinder_created = Ok{};
  co_await RunTogether(CreateEngines(engines_created), CreateUnwinder(unwinder_created));
  PMUD_CO_TRY(std::move(engines_created));
  PMUD_CO_TRY(std::move(unwinder_created));

  PMUD_CO_TRY(CheckFilesAreUnchanged());
  PMUD_CO_TRY(co_await AttachProbes());
  PMUD_CO_TRY(WatchDescriptors());
  IgnoreOwnProcesses();
  PMUD_CO_TRY(BeginTrace());
  AddToSessionTable();
  co_return Ok{};
}

Task<> Session::CreateEngines(Result<>& outcome) {
  const EngineContext context{plan_, services_, *this};
  Result<EngineSet> created = co_await services_.daemon_state.engines->Create(context);
  if (!created.ok()) {
    outcome = created.error();
    co_return;
  }
  if (plan_.header.has_returns()) *plan_.header.mutable_returns() = created->costs;
  threads_ = std::move(created->threads);
  scheduler_ = std::move(created->scheduler);
  engines_ = std::make_shared<EngineList>(std::move(created->engines));
  outcome = Ok{};
}

Task<> Session::CreateUnwinder(Result<>& outcome) {
  const HitSettings& settings = plan_.instrumentation.settings;
  if (settings.max_stack == 0 && settings.why_max_stack == 0) co_return;
  Result<std::unique_ptr<Unwinder>> unwinder = co_await SetUpUnwinder(plan_, services_);
  if (unwinder.ok()) {
    unwinder_ = *std::move(unwinder);
  } else {
    outcome = unwinder.error();
  }
}

Task<Result<>> Session::AttachProbes() {
  Result<> attached;
  const std::function<void()> attach = [&] { attached = threads_->Attach(); };
  co_await services_.workers.Run(attach);
  PMUD_CO_TRY(std::move(attached));

  for (const std::unique_ptr<Engine>& engine : engines_->all()) TellOfPythons(*engine);
  PMUD_CO_ASSIGN(const std::vector<Declined> declined,
                 co_await engines_->Attach(plan_.probes.size()));
  PMUD_CO_TRY(ReportDeclined(declined));
  if (unwinder_ && services_.daemon_state.options.unwind_in_kernel) {
    for (Engine* engine : engines_->attached()) {
      RuleCache* cache = engine->rule_cache();
      if (cache != nullptr) unwinder_->UploadRulesTo(*cache);
    }
  }
  co_return Ok{};
}

void Session::TellOfPythons(Engine& engine) {
  RuleCache* cache = engine.rule_cache();
  if (unwinder_ && cache != nullptr) unwinder_->python_files().UploadTo(*cache);
}

// The trace goes on without the probes that no engine would take, unless that leaves nothing.
Result<> Session::ReportDeclined(const std::vector<Declined>& declined) {
  // A client that relates samples to each other would draw wrong conclusions from some of them.
  if (!declined.empty() && plan_.header.reports_progress())
    return Fail("{}, and this trace needs all of its probes.", declined.front().reason);
  if (declined.size() == plan_.probes.size())
    return Fail("{}. Probe a function that calls it instead.", declined.front().reason);
  for (const Declined& one : declined) AddNotice(fmt::format("{}, so it is left out.", one.reason));
  return Ok{};
}

Result<> Session::WatchDescriptors() {
  if (unwinder_) {
    for (const int fd : unwinder_->mappings().wake_fds()) PMUD_TRY(supervision_waiter_.Watch(fd));
  }
  if (scheduler_) {
    PMUD_TRY(supervision_waiter_.Watch(scheduler_->wake_fd()));
    PMUD_TRY(delivery_waiter_.Watch(scheduler_->wake_fd()));
  }
  PMUD_TRY(supervision_waiter_.Watch(client_.channel().fd()));
  for (const Fd& pidfd : plan_.pidfds) PMUD_TRY(supervision_waiter_.Watch(pidfd.get()));
  for (const Engine* engine : engines_->attached()) PMUD_TRY(WatchEngine(*engine));
  return Ok{};
}

Result<> Session::WatchEngine(const Engine& engine) {
  const Engine::WakeFds fds = engine.wake_fds();
  if (fds.maintain >= 0) PMUD_TRY(supervision_waiter_.Watch(fds.maintain));
  if (fds.drain >= 0) PMUD_TRY(delivery_waiter_.Watch(fds.drain));
  return Ok{};
}

Result<> Session::BeginTrace() {
  plan_.header.set_start_time_ns(NowNs());
  plan_.header.set_start_wall_ns(NowNs(CLOCK_REALTIME));
  if (scheduler_) {
    explainer_ = std::make_unique<CallExplainer>(*scheduler_, unwinder_.get(),
                                                 plan_.instrumentation.settings.why_max_stack,
                                                 services_.rights);
  }
  stream_.emplace(plan_, *engines_, unwinder_.get(), explainer_.get(), services_, client_);

  // The symbolizer is still needed to name frames, and to find the exits that tail jumps lead to.
  if (unwinder_ || plan_.exits) {
    services_.symbolizer.NoteStartOfTrace();
  } else {
    services_.symbolizer.NoteEndOfTrace();
  }
  PMUD_TRY(threads_->StartCounting());
  PMUD_TRY(engines_->Start());
  for (std::string& notice : threads_->TakeNotices()) AddNotice(std::move(notice));
  return Ok{};
}

void Session::AddToSessionTable() {
  plan_.listing.info.set_start_wall_ns(plan_.header.start_wall_ns());
  plan_.listing.stop = [this] { Stop(); };
  const std::string audit_details =
      fmt::format("follow={} sites={} state={}", plan_.instrumentation.settings.follow,
                  plan_.instrumentation.sites.size(), StateName(plan_.listing.info.state()));
  listing_ = services_.daemon_state.sessions.Add(std::move(plan_.listing),
                                                 services_.rights.caller(), audit_details);
}

}  // namespace pmud
