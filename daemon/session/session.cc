#include "daemon/session/session.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "common/limits.h"
#include "daemon/session/target_watch.h"

namespace pmud {
namespace {

// Each task wakes at least this often.
constexpr uint64_t kTickNs = 50 * kNsPerMs;
// How long a hit that was under way at the stop is given to arrive.
constexpr uint64_t kLastHitPatienceNs = 2 * kNsPerSecond;
// A tally waits for the engines to be drained, but only this long, since a busy one never is.
constexpr uint64_t kTallyPatienceNs = kNsPerSecond;
constexpr uint64_t kTallyPollNs = 2 * kNsPerMs;

// Runs a function when it goes out of scope, even if that is by an exception.
template <typename Function>
class AtScopeEnd {
 public:
  explicit AtScopeEnd(Function function) : function_(std::move(function)) {}
  AtScopeEnd(const AtScopeEnd&) = delete;
  ~AtScopeEnd() { function_(); }

 private:
  Function function_;
};

// Each probed file once, in the order of the probes.
std::vector<const CodeFile*> ProbedFiles(const TracePlan& plan) {
  std::vector<const CodeFile*> files;
  std::set<const CodeFile*> seen;
  for (const PlannedProbe& probe : plan.probes) {
    const bool is_new = seen.insert(probe.file.get()).second;
    if (is_new) files.push_back(probe.file.get());
  }
  return files;
}

// Ticks come at whole intervals from the start, so that a late one does not delay the others. There
// is none just before the planned end, where it would leave a sliver of an interval.
uint64_t NextTickNs(const TracePlan& plan, uint64_t now_ns) {
  if (plan.grouping.interval_ns() == 0) return UINT64_MAX;
  const uint64_t interval_ns = std::clamp(plan.grouping.interval_ns(), kTickNs, kMaxDurationNs);
  const uint64_t start_ns = plan.header.start_time_ns();
  const uint64_t offset_ns = ((now_ns - start_ns) / interval_ns + 1) * interval_ns;
  const bool is_at_end = plan.duration_ns > 0 && offset_ns + interval_ns / 10 > plan.duration_ns;
  return is_at_end ? UINT64_MAX : start_ns + offset_ns;
}

}  // namespace

Session::Session(TracePlan plan, Services& services, AsyncChannel& client, Waiter delivery_waiter,
                 Waiter supervision_waiter)
    : plan_(std::move(plan)),
      services_(services),
      client_(client),
      delivery_waiter_(std::move(delivery_waiter)),
      supervision_waiter_(std::move(supervision_waiter)) {}

Session::~Session() {
  if (listing_) listing_->stop = nullptr;
  stream_.reset();
  explainer_.reset();
  services_.symbolizer.NoteEndOfTrace();
  // The user gets these parts of their quota back at once.
  plan_.listing = {};
  plan_.counter_share.reset();
  // The empty job owns what is slow to destroy: unloading waits for the kernel, and a plan of many
  // sites takes long to free.
  services_.workers.RunLater([scheduler = std::move(scheduler_), engines = std::move(engines_),
                              threads = std::move(threads_),
                              plan = std::make_shared<TracePlan>(std::move(plan_))] {});
}

Task<Result<std::unique_ptr<Session>>> Session::Start(TracePlan plan, Services& services,
                                                      AsyncChannel& client) {
  PMUD_CO_ASSIGN(Waiter delivery, Waiter::Create(services.daemon_state.executor));
  PMUD_CO_ASSIGN(Waiter supervision, Waiter::Create(services.daemon_state.executor));
  std::unique_ptr<Session> session(
      new Session(std::move(plan), services, client, std::move(delivery), std::move(supervision)));
  PMUD_CO_TRY(co_await session->Prepare());
  co_return session;
}

Task<Result<>> Session::Run() {
  Result<> delivered = Ok{};
  co_await RunTogether(Deliver(delivered), Supervise());
  if (delivered.ok()) {
    SessionTable::NoteEnd(*listing_, stream_->summary());
  } else {
    SessionTable::NoteEnd(*listing_, delivered.error());
  }
  co_return delivered;
}

void Session::Stop() {
  is_stopping_ = true;
  if (stream_) stream_->NoteStop();
  engines_->Stop();
  delivery_waiter_.Wake();
  supervision_waiter_.Wake();
}

// Until the stream exists, notices wait with those of the plan, which it sends first.
void Session::AddNotice(std::string notice) {
  if (stream_) {
    stream_->AddNotice(std::move(notice));
  } else {
    plan_.notices.push_back(std::move(notice));
  }
}

void Session::SetPaused(const Engine& engine, bool is_paused) {
  if (is_paused) {
    paused_engines_.insert(&engine);
  } else {
    paused_engines_.erase(&engine);
  }
  Listing& listing = listing_ ? *listing_ : plan_.listing;
  listing.is_paused = !paused_engines_.empty();
}

void Session::NoteGap() {
  if (stream_) stream_->NoteGap();
}

Task<Result<>> Session::AddEngine(std::unique_ptr<Engine> engine, std::vector<uint32_t> probes) {
  Engine& added = *engine;
  TellOfPythons(added);
  PMUD_CO_ASSIGN(const std::vector<Declined> declined,
                 co_await engines_->AttachLate(std::move(engine), std::move(probes)));
  stream_->AddEngine(added, engines_->ProbesOf(added));
  PMUD_CO_TRY(ReportDeclined(declined));
  PMUD_CO_TRY(WatchEngine(added));
  if (is_stopping_) co_return Ok{};
  co_return added.Start();
}

// The task that delivers.

Task<> Session::Deliver(Result<>& outcome) {
  const AtScopeEnd stop([this] { Stop(); });
  outcome = co_await DeliverUntilStop();
  if (!outcome.ok()) co_return;
  // A repair that is under way has yet to give its notices, and the engines have yet to finish.
  while (is_supervising_) co_await delivery_waiter_.Wait(kTickNs);
  outcome = co_await DeliverTheRest();
}

Task<Result<>> Session::DeliverUntilStop() {
  uint64_t next_tick_ns = NextTickNs(plan_, plan_.header.start_time_ns());
  while (!is_stopping_) {
    PMUD_CO_ASSIGN(const bool is_drained, co_await stream_->Advance());
    if (stream_->reached_sample_limit()) Stop();

    PMUD_CO_TRY(co_await SendTallyIfDue());
    if (const uint64_t now_ns = NowNs(); now_ns >= next_tick_ns) {
      const TraceTotals totals = co_await ReadTotals();
      PMUD_CO_TRY(co_await stream_->SendTick(totals, now_ns));
      // Very many groups take long to read, and must not keep the daemon busy all the time.
      const uint64_t done_ns = NowNs();
      next_tick_ns = NextTickNs(plan_, done_ns + std::min(done_ns - now_ns, kNsPerSecond));
    }
    PMUD_CO_TRY(co_await SendProgressIfDue());
    const uint64_t until_tick_ns = next_tick_ns - std::min(next_tick_ns, NowNs());
    const uint64_t pause_ns = tally_asked_ns_ ? kTallyPollNs : kTickNs;
    co_await delivery_waiter_.Wait(is_drained ? std::min(pause_ns, until_tick_ns) : 0);
  }
  co_return Ok{};
}

// A tally covers all the hits up to its request.
Task<Result<>> Session::SendTallyIfDue() {
  if (!tally_asked_ns_) co_return Ok{};
  const bool has_all_hits = stream_->drained_up_to_ns() >= *tally_asked_ns_;
  if (!has_all_hits && NowNs() - *tally_asked_ns_ < kTallyPatienceNs) co_return Ok{};
  tally_asked_ns_.reset();
  const TraceTotals totals = co_await ReadTotals();
  co_return co_await stream_->SendTally(totals);
}

Task<Result<>> Session::SendProgressIfDue() {
  if (!plan_.header.reports_progress() || NowNs() < next_progress_ns_) co_return Ok{};
  const TraceTotals totals = co_await ReadTotals();
  next_progress_ns_ = NowNs() + kTickNs;
  co_return co_await stream_->SendProgress(totals);
}

// A thread may have been preempted in the middle of a hit. This waits for such hits, with growing
// pauses, until the totals are accounted for.
Task<Result<>> Session::DeliverTheRest() {
  uint64_t waited_ns = 0;
  while (true) {
    PMUD_CO_ASSIGN(const bool is_drained, co_await stream_->Advance());
    PMUD_CO_TRY(co_await SendProgressIfDue());
    uint64_t pause_ns = 0;
    if (is_drained) {
      const TraceTotals totals = co_await ReadTotals();
      if (stream_->AccountsFor(totals) || waited_ns > kLastHitPatienceNs)
        co_return co_await stream_->SendSummary(totals);
      pause_ns = kNsPerMs + waited_ns / 2;
    }
    waited_ns += pause_ns;
    co_await delivery_waiter_.Wait(pause_ns);
  }
}

Task<TraceTotals> Session::ReadTotals() {
  TraceTotals totals;
  totals.by_engine = co_await engines_->Flush();
  totals.processes = threads_->ReadTotals();
  co_return totals;
}

// The task that supervises.

Task<> Session::Supervise() {
  const AtScopeEnd end([this] {
    is_supervising_ = false;
    Stop();
  });
  co_await SuperviseUntilStop();
  Stop();
  co_await engines_->Finish();
  NoteReplacedFiles();
  services_.workers.RunLater([threads = threads_] { threads->Detach(); });
}

Task<> Session::SuperviseUntilStop() {
  const uint64_t end_ns = plan_.duration_ns == 0 ? UINT64_MAX : NowNs() + plan_.duration_ns;
  TargetWatch targets(plan_, *threads_);
  while (!is_stopping_) {
    const uint64_t now_ns = NowNs();
    const bool is_over = now_ns >= end_ns || targets.AreAllGone();
    for (std::string& notice : targets.TakeNotices()) AddNotice(std::move(notice));
    if (is_over) break;
    const uint64_t tick_ns = std::min(kTickNs, maintain_within_ns_);
    co_await supervision_waiter_.Wait(std::min(tick_ns, end_ns - now_ns));

    ListenToClient();
    IgnoreOwnProcesses();
    if (unwinder_) unwinder_->mappings().Update();
    if (explainer_) explainer_->ReadAhead();
    if (!is_stopping_) co_await MaintainEngines();
    if (!is_stopping_) co_await MaintainCounters();
  }
}

Task<> Session::MaintainEngines() {
  const Result<Engine::Status> status = co_await engines_->Maintain();
  if (!status.ok()) {
    AddNotice(fmt::format("the trace ends early: {}", status.error().message));
    Stop();
    co_return;
  }
  maintain_within_ns_ = status->maintain_within_ns;
  if (!status->has_probes) Stop();
}

Task<> Session::MaintainCounters() {
  const std::function<void()> count = [&] { threads_->CountOnNewCpus(); };
  if (threads_->HasNewCpus()) co_await services_.workers.Run(count);
  for (std::string& notice : threads_->TakeNotices()) AddNotice(std::move(notice));
}

// A client may ask only for a tally or a stop, so anything else ends the trace too.
void Session::ListenToClient() {
  pb::Request request;
  while (true) {
    const Result<bool> has_request = client_.channel().TryReceive(request);
    if (has_request.ok() && !*has_request) return;
    if (!has_request.ok() || !request.has_tally()) {
      Stop();
      return;
    }
    // One answer serves all the requests that wait. Returning keeps a flood of them from holding
    // the thread.
    if (tally_asked_ns_) return;
    tally_asked_ns_ = NowNs();
    delivery_waiter_.Wake();
  }
}

void Session::IgnoreOwnProcesses() {
  const std::vector<pid_t> own = services_.OwnProcesses();
  for (const pid_t pid : own) {
    if (!ignored_.contains(pid)) threads_->Ignore(pid);
  }
  ignored_ = {own.begin(), own.end()};
}

// Files that change.

// Nothing holds up a writer until the probes are placed, and planning may have taken seconds.
Result<> Session::CheckFilesAreUnchanged() const {
  for (const CodeFile* file : ProbedFiles(plan_)) {
    if (file->WasOverwritten())
      return Fail("{} changed while pmud was reading it. Try again.", file->path());
  }
  return Ok{};
}

void Session::NoteReplacedFiles() {
  // A process that is already running keeps the file that it has, so only new ones are affected.
  const bool traces_new_processes = plan_.pidfds.empty() || plan_.instrumentation.settings.follow;
  if (!traces_new_processes) return;
  for (const CodeFile* file : ProbedFiles(plan_)) {
    if (!file->WasRemoved()) continue;
    AddNotice(
        fmt::format("{} was replaced or removed during the trace. Processes that loaded a new file "
                    "of that name were not traced.",
                    file->path()));
  }
}

}  // namespace pmud
