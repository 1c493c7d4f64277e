#include "daemon/session/session.h"

#include <algorithm>

#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "trace/session_state.h"

namespace pmud {
namespace {

constexpr uint64_t kTickNs = 50 * kNsPerMs;
// How long a hit that was under way at the stop gets to arrive.
constexpr uint64_t kStragglerNs = 2 * kNsPerSecond;
// A confined session looks this often for new children, which wait for their probes.
constexpr uint64_t kFollowingTickNs = 4 * kNsPerMs;
// After probes come out for a writer, the same pace holds for so long, since most close at once.
constexpr uint64_t kBriefWriterNs = kNsPerSecond;
constexpr uint64_t kMaxGapNotices = 20;
// A busy ring may never be empty.
constexpr uint64_t kTallyPatienceNs = kNsPerSecond;

}  // namespace

Session::Session(TracePlan plan, Services& services, AsyncChannel& client, Waiter samples,
                 Waiter events)
    : plan_(std::move(plan)),
      services_(services),
      client_(client),
      samples_waiter_(std::move(samples)),
      events_waiter_(std::move(events)) {}

Session::~Session() {
  if (listing_) listing_->stop = nullptr;
  calls_.reset();
  stream_.reset();
  services_.symbolizer.NoteEndOfTrace();
  plan_.listing = {};
  plan_.counter_share.reset();
  // Unloading waits for the kernel, and a plan of many sites takes long to free.
  services_.workers.RunLater(
      [source = std::move(source_), plan = std::make_shared<TracePlan>(std::move(plan_))] {});
}

Task<Result<std::unique_ptr<Session>>> Session::Start(TracePlan plan, Services& services,
                                                      AsyncChannel& client) {
  PMUD_CO_ASSIGN(Waiter samples, Waiter::Create(services.daemon_state.executor));
  PMUD_CO_ASSIGN(Waiter events, Waiter::Create(services.daemon_state.executor));
  auto session = std::make_unique<Session>(std::move(plan), services, client, std::move(samples),
                                           std::move(events));
  PMUD_CO_TRY(co_await session->Prepare());
  co_return session;
}

Task<Result<>> Session::Prepare() {
  plan_.instrumentation.ignored = services_.OwnProcesses();
  // The kernel verifies the programs while the symbolizer reads files.
  Result<> loaded;
  Result<> stacks = Ok{};
  co_await RunTogether(Load(loaded), PrepareForStacks(stacks));
  if (!loaded.ok()) co_return loaded;
  if (!stacks.ok()) co_return stacks;
  if (unwinder_ && services_.daemon_state.options.unwind_in_kernel) unwinder_->TeachTo(*source_);

  PMUD_CO_TRY(CheckFiles());
  Result<std::vector<uint32_t>> refused;
  const std::function<void()> job = [&] { refused = source_->Attach(); };
  co_await services_.workers.Run(job);
  if (!refused.ok()) co_return refused.error();
  PMUD_CO_TRY(NoteAttachment(*refused));
  PMUD_CO_TRY(WatchForNews());
  IgnoreOwnProcesses();

  plan_.header.set_start_time_ns(NowNs());
  plan_.header.set_start_wall_ns(NowNs(CLOCK_REALTIME));
  stream_.emplace(plan_, *source_, unwinder_.get(), services_.symbolizer, client_);
  if (plan_.exits) calls_.emplace(*plan_.exits, *source_, *stream_, services_);
  // Without stacks and without jumps to follow, it has no more questions.
  if (unwinder_ || calls_) {
    services_.symbolizer.NoteStartOfTrace();
  } else {
    services_.symbolizer.NoteEndOfTrace();
  }
  PMUD_CO_TRY(source_->Arm());
  plan_.listing.info.set_start_wall_ns(plan_.header.start_wall_ns());
  plan_.listing.stop = [this] { Stop(); };
  const std::string what =
      fmt::format("follow={} sites={} state={}", plan_.instrumentation.settings.follow != 0,
                  plan_.instrumentation.sites.size(), StateName(plan_.listing.info.state()));
  listing_ = services_.daemon_state.sessions.Add(std::move(plan_.listing),
                                                 services_.rights.caller(), what);
  co_return Ok{};
}

Task<> Session::Load(Result<>& outcome) {
  // First, because there may be too few hardware counters for both.
  if (plan_.header.has_returns()) {
    const Result<pb::Returns> costs = co_await CostOfProbes(plan_.instrumentation, services_);
    if (costs.ok()) *plan_.header.mutable_returns() = *costs;
    if (!costs.ok())
      plan_.notices.push_back(
          fmt::format("the probes' own share of a call is unknown: {}", costs.error().message));
  }
  const std::function<void()> job = [&] {
    outcome = [&]() -> Result<> {
      PMUD_ASSIGN(source_, MakeUprobeSource(plan_.instrumentation));
      return Ok{};
    }();
  };
  co_await services_.workers.RunInTurn(job);
}

Task<> Session::PrepareForStacks(Result<>& outcome) {
  const Instrumentation& instrumentation = plan_.instrumentation;
  if (instrumentation.settings.max_stack == 0) co_return;
  std::vector<pid_t> pids;
  for (const TargetProcess& target : instrumentation.targets) pids.push_back(target.pid);
  Result<std::unique_ptr<MappingTracker>> mappings;
  const std::function<void()> job = [&] {
    mappings = MappingTracker::Start(pids, instrumentation.settings.follow != 0);
  };
  co_await services_.workers.RunInTurn(job);
  if (!mappings.ok()) {
    outcome = mappings.error();
    co_return;
  }
  unwinder_ = std::make_unique<Unwinder>(services_.symbolizer, *std::move(mappings),
                                         instrumentation.settings.max_stack);
  co_await ExpectFiles();
}

Task<> Session::ExpectFiles() {
  std::set<std::shared_ptr<CodeFile>> probed;
  for (size_t i = 0; i < plan_.probes.size(); ++i) {
    const PlannedProbe& probe = plan_.probes[i];
    const ProbeSite& site = plan_.instrumentation.sites[i];
    unwinder_->frames().NoteSite(*probe.file, site.offset,
                                 {site.action.moved_by, probe.is_inside, probe.view});
    if (probed.insert(probe.file).second) co_await unwinder_->Expect(probe.file, true);
  }
  // Every stack ends in libc and the program, so their names will be needed at once.
  for (const std::shared_ptr<CodeFile>& file : plan_.expected_files) {
    const bool is_in_every_stack =
        file == plan_.expected_files.front() || BaseName(file->path()).starts_with("libc.so");
    co_await unwinder_->Expect(file, is_in_every_stack);
  }
}

// No writer is kept waiting until the probes are placed, and planning may have taken seconds.
Result<> Session::CheckFiles() const {
  std::set<const CodeFile*> checked;
  for (const PlannedProbe& probe : plan_.probes) {
    if (checked.insert(probe.file.get()).second && probe.file->WasOverwritten())
      return Fail("{} changed while pmud was reading it. Try again.", probe.file->path());
  }
  return Ok{};
}

Result<> Session::NoteAttachment(const std::vector<uint32_t>& refused) {
  if (!refused.empty() && refused.back() >= plan_.probes.size()) {
    const ProbeSite& exit = plan_.instrumentation.sites[refused.back()];
    return Fail(
        "the kernel refuses a probe on the exit at offset {:#x} of {}. Leave out -r, or use "
        "--uretprobe.",
        exit.offset, PathOf(exit.file));
  }
  if (refused.size() == plan_.probes.size()) {
    return Fail("the kernel refuses a probe on {}. Probe a function that calls it instead.",
                plan_.ProbeName(refused.front()));
  }
  for (const uint32_t probe : refused) {
    plan_.notices.push_back(fmt::format("the kernel refuses a probe on {}, so it is left out.",
                                        plan_.ProbeName(probe)));
  }
  if (!plan_.instrumentation.targets.empty() && source_->traps_everyone()) {
    plan_.notices.push_back(fmt::format(
        "{}, other processes that run this code pay the trap too. They are not recorded.",
        plan_.instrumentation.settings.follow != 0 ? "with --follow"
                                                   : "as a target's main thread has exited"));
  }
  if (HasUretprobes(plan_.instrumentation) && UretprobesTripSeccomp()) {
    plan_.notices.emplace_back(
        "on this kernel a uretprobe kills a process that has a seccomp filter. No target has one "
        "now, but one that installs a filter will die, and so may its children.");
  }
  for (std::string& notice : source_->TakeNotices()) plan_.notices.push_back(std::move(notice));
  return Ok{};
}

Result<> Session::WatchForNews() {
  std::vector<int> fds = unwinder_ ? unwinder_->mappings().wake_fds() : std::vector<int>();
  fds.push_back(client_.channel().fd());
  fds.push_back(source_->alarm_fd());
  for (const Fd& pidfd : plan_.pidfds) fds.push_back(pidfd.get());
  for (const int fd : fds) PMUD_TRY(events_waiter_.Watch(fd));
  return samples_waiter_.Watch(source_->wake_fd());
}

Task<Result<>> Session::Run() {
  co_await RunTogether(Deliver(), Supervise());
  SessionTable::NoteEnd(
      *listing_, delivery_.ok() ? Result<pb::Summary>(stream_->summary()) : delivery_.error());
  co_return delivery_;
}

void Session::Stop() {
  is_stopping_ = true;
  source_->Mute();
  samples_waiter_.Wake();
  events_waiter_.Wake();
}

Task<> Session::Deliver() {
  const auto stop = [](Session* self) { self->Stop(); };
  const std::unique_ptr<Session, decltype(stop)> stop_whatever_happens(this, stop);
  delivery_ = co_await DeliverAll();
}

Task<Result<bool>> Session::Advance() {
  const bool has_ended_all = !calls_ || calls_->EndCalls();
  PMUD_CO_ASSIGN(const bool read_all, co_await stream_->Advance());
  if (!stream_->jumps().empty()) events_waiter_.Wake();
  co_return (has_ended_all && read_all);
}

// That takes a system call for each probe and each group.
Task<Totals> Session::ReadTotals() {
  Totals totals;
  const std::function<void()> job = [&] { totals = source_->ReadTotals(); };
  co_await services_.workers.Run(job);
  co_return totals;
}

Task<Result<>> Session::DeliverAll() {
  const uint64_t interval_ns = plan_.grouping.interval_ns();
  for (uint64_t ticked_ns = NowNs(); !is_stopping_;) {
    const uint64_t asked_ns = tally_asked_ns_;
    PMUD_CO_ASSIGN(const bool read_all, co_await Advance());
    if (stream_->has_enough()) Stop();
    if (asked_ns != 0 && (read_all || NowNs() - asked_ns > kTallyPatienceNs)) {
      tally_asked_ns_ = 0;
      const Totals totals = co_await ReadTotals();
      PMUD_CO_TRY(co_await stream_->SendTally(totals));
    }
    if (interval_ns > 0 && NowNs() - ticked_ns >= interval_ns) {
      ticked_ns = NowNs();
      const Totals totals = co_await ReadTotals();
      PMUD_CO_TRY(co_await stream_->Tick(totals));
    }
    if (read_all) source_->AskToBeWoken();
    co_await samples_waiter_.Wait(read_all ? kTickNs : 0);
  }
  // A repair that is under way has yet to give its notices, and calls have their last review.
  while (is_supervised_) co_await samples_waiter_.Wait(kTickNs);
  co_return co_await DeliverTheRest();
}

Task<Result<>> Session::DeliverTheRest() {
  for (uint64_t waited_ns = 0;;) {
    PMUD_CO_ASSIGN(const bool read_all, co_await Advance());
    if (read_all) {
      const Totals totals = co_await ReadTotals();
      if (stream_->AccountsFor(totals) || waited_ns > kStragglerNs) {
        NoteRunaways(totals.runaways);
        co_return co_await stream_->Finish(totals);
      }
    }
    const uint64_t pause_ns = read_all ? kNsPerMs + waited_ns / 2 : 0;
    waited_ns += pause_ns;
    co_await samples_waiter_.Wait(pause_ns);
  }
}

Task<> Session::Supervise() {
  const auto end = [](Session* self) {
    self->is_supervised_ = false;
    self->Stop();
  };
  const std::unique_ptr<Session, decltype(end)> end_whatever_happens(this, end);
  co_await SuperviseUntilStop();
  Stop();
  NoteRepairs(source_->Unrepaired());
  NoteReplacedFiles();
  if (gaps_ > kMaxGapNotices) {
    stream_->AddNotice(fmt::format(
        "probes were out {} in all. Calls in those times may be missing.", Counted(gaps_, "time")));
  }
  if (calls_) co_await calls_->Close();
  services_.workers.RunLater([source = source_] { source->Detach(); });
}

// A process that is already running keeps the file that it has.
void Session::NoteReplacedFiles() {
  if (!plan_.pidfds.empty() && plan_.instrumentation.settings.follow == 0) return;
  std::set<const CodeFile*> seen;
  for (const PlannedProbe& probe : plan_.probes) {
    if (!seen.insert(probe.file.get()).second || !probe.file->WasRemoved()) continue;
    stream_->AddNotice(
        fmt::format("{} was replaced or removed during the trace. Processes that loaded a new file "
                    "of that name were not traced.",
                    probe.file->path()));
  }
}

Task<> Session::SuperviseUntilStop() {
  const bool awaits_children =
      services_.rights.is_confined() && plan_.instrumentation.settings.follow != 0;
  const uint64_t end_ns = plan_.duration_ns == 0 ? UINT64_MAX : NowNs() + plan_.duration_ns;
  for (uint64_t now_ns = NowNs(); !is_stopping_ && now_ns < end_ns && !TargetsAreGone();
       now_ns = NowNs()) {
    const bool awaits_writer = !paused_.empty() && now_ns - paused_ns_ < kBriefWriterNs;
    co_await events_waiter_.Wait(
        std::min(awaits_children || awaits_writer ? kFollowingTickNs : kTickNs, end_ns - now_ns));
    ListenToClient();
    IgnoreOwnProcesses();
    if (unwinder_) unwinder_->mappings().Update();
    if (!is_stopping_ && source_->NeedsRepair()) co_await Repair();
    if (!is_stopping_ && calls_) co_await calls_->Tend();
  }
}

// A client may ask only for a tally or a stop, so anything else ends the trace too.
void Session::ListenToClient() {
  for (pb::Request request;;) {
    const Result<bool> received = client_.channel().TryReceive(request);
    if (received.ok() && !*received) return;
    if (!received.ok() || !request.has_tally()) return Stop();
    // One answer serves all that wait. Returning keeps a flood of them from holding the thread.
    if (tally_asked_ns_ != 0) return;
    tally_asked_ns_ = NowNs();
    samples_waiter_.Wake();
  }
}

void Session::IgnoreOwnProcesses() {
  const std::vector<pid_t> own = services_.OwnProcesses();
  for (const pid_t pid : own) {
    if (!ignored_.contains(pid)) source_->Ignore(pid);
  }
  ignored_ = {own.begin(), own.end()};
}

bool Session::TargetsAreGone() {
  const auto has_exited = [](const Fd& pidfd) { return IsReadable(pidfd.get()); };
  if (plan_.pidfds.empty() || !std::all_of(plan_.pidfds.begin(), plan_.pidfds.end(), has_exited)) {
    return false;
  }
  const size_t orphans =
      plan_.instrumentation.settings.follow != 0 ? source_->CountLiveTargets() : 0;
  if (orphaned_since_ns_ == 0) orphaned_since_ns_ = NowNs();
  if (orphans > 0 && NowNs() - orphaned_since_ns_ > kNsPerSecond &&
      !std::exchange(told_of_orphans_, true)) {
    stream_->AddNotice(fmt::format("the target has exited; still following {}. Ctrl-C stops.",
                                   Counted(orphans, "descendant")));
  }
  return orphans == 0;
}

Task<> Session::Repair() {
  Result<Repairs> repairs;
  const std::function<void()> job = [&] { repairs = source_->Repair(); };
  co_await services_.workers.Run(job);
  if (!repairs.ok()) {
    stream_->AddNotice(fmt::format("the trace ends early: {}", repairs.error().message));
    Stop();
    co_return;
  }
  NoteRepairs(*repairs);
  for (std::string& notice : source_->TakeNotices()) stream_->AddNotice(std::move(notice));
  services_.workers.RunLater(std::move(repairs->clean_up));
  if (repairs->none_left) Stop();
}

void Session::NoteRepairs(const Repairs& repairs) {
  if (repairs.widened) {
    NoteGap(
        "a target's main thread exited, another of its threads called exec, or it ran a privileged "
        "program, so its probes were placed again, in every process",
        repairs.gap_ns);
  }
  if (repairs.moved) {
    NoteGap("a thread that a target's probes hung on exited, so they were placed again",
            repairs.gap_ns);
  }
  if (repairs.stayed_quiet) {
    NoteGap("a thread that a target's probes hung on exited just before the trace ended",
            repairs.gap_ns);
  }
  if (!repairs.refusal.empty() && !std::exchange(told_of_refusal_, true))
    stream_->AddNotice("some new processes are not traced: " + repairs.refusal);

  for (const int file : repairs.paused) {
    paused_.insert(file);
    paused_ns_ = NowNs();
    if (gaps_ >= kMaxGapNotices) continue;
    stream_->AddNotice(fmt::format(
        "took the probes out of {}, which was opened for writing. Its calls are missed until it is "
        "closed unchanged.",
        PathOf(file)));
  }
  for (const int file : repairs.resumed) {
    paused_.erase(file);
    NoteGap(fmt::format("{} is unchanged, so its probes were placed again", PathOf(file)), {});
  }
  for (const int file : repairs.overwritten) {
    paused_.erase(file);
    stream_->AddNotice(fmt::format(
        "removed the probes from {}, which is being overwritten. Trace it again afterwards.",
        PathOf(file)));
  }
  listing_->is_paused = !paused_.empty();
  NoteRunaways(repairs.runaways);
}

void Session::NoteGap(std::string_view what, std::optional<uint64_t> gap_ns) {
  if (++gaps_ > kMaxGapNotices) return;
  stream_->AddNotice(fmt::format("{}. Calls in {}between may be missing.", what,
                                 gap_ns ? fmt::format("the {} ", FormatDuration(*gap_ns)) : ""));
}

std::string Session::PathOf(int file) const {
  for (const PlannedProbe& probe : plan_.probes) {
    if (probe.file->fd() == file) return probe.file->path();
  }
  return plan_.exits->PathOf(file);
}

void Session::NoteRunaways(const std::vector<uint32_t>& probes) {
  for (const uint32_t probe : probes) {
    if (!runaways_.insert(probe).second) continue;
    stream_->AddNotice(
        fmt::format("detached {}: it went over --max-rate of {} hits a second. Its later calls are "
                    "not counted.",
                    plan_.ProbeName(probe), WithCommas(plan_.instrumentation.settings.max_rate)));
  }
}

}  // namespace pmud
