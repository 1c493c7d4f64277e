#include "daemon/engine/patch/control/patched_targets.h"

#include "common/clock.h"
#include "daemon/engine/patch/control/detaching.h"
#include "daemon/engine/patch/memory/engine_turn.h"

namespace pmud {
namespace {

// A thread can fill its ring in half a millisecond. So the rings are read often while records are
// coming, or may be about to. Otherwise only a loader that waits is in a hurry.
constexpr uint64_t kQuickTickNs = 250'000;
constexpr uint64_t kSlowTickNs = kNsPerMs;
constexpr uint64_t kQuickTickLastsNs = 2 * kNsPerSecond;
constexpr int kMaxHoldAttempts = 20;
constexpr std::chrono::milliseconds kPatienceWithUprobes{200};

Result<> CheckMayPatch(pid_t tid, const Rights& rights) {
  if (!rights.MayGoOnTracing(tid)) return Fail("you could not ptrace it");
  if (rights.is_confined() && IsUnderSeccomp(tid))
    return Fail("it has a seccomp filter, which only root may pass");
  return Ok{};
}

}  // namespace

PatchedTargets::PatchedTargets(const PatcherSetup& setup, StopEvents& events,
                               AgentSwitch& agent_switch, Collector& collector,
                               const SessionRules& rules, PatcherNews& news)
    : setup_(setup),
      events_(events),
      agents_{setup.layout,     setup.gate.get(),   rules,
              setup.semaphores, setup.table_budget, setup.probe_budget},
      tracees_(events, *this,
               setup.settings.follow ? Tracee::Role::kTarget : Tracee::Role::kUntracedChild),
      context_{tracees_, agents_, agent_switch, collector, news, setup.sets},
      last_records_ns_(NowNs()) {
  events_.SetTick(kSlowTickNs);
}

SpacePatcher& PatchedTargets::PatcherOf(const SpacePointer& space, const SpacePatcher* parent) {
  return patchers_.try_emplace(space, context_, *space, parent).first->second;
}

// Attaching.

Result<> PatchedTargets::Attach() {
  using enum Tracee::Role;
  for (const TargetProcess& target : setup_.targets)
    PMUD_TRY(AttachTo(target.pid, target.from_exec ? kTargetFromExec : kTarget));
  if (setup_.settings.follow) PMUD_TRY(AttachToDescendants());
  return Ok{};
}

Result<> PatchedTargets::AttachTo(pid_t pid, Tracee::Role role) {
  const Result<> patched = SeizeAndPatch(pid, role);
  UpdateWhatIsDue();
  if (patched.ok() || HasExited(pid)) return Ok{};
  return Fail("process {} cannot be patched: {}", pid, patched.error().message);
}

Result<> PatchedTargets::SeizeAndPatch(pid_t pid, Tracee::Role role) {
  PMUD_ASSIGN(const SpacePointer space, tracees_.Seize(pid, role));
  if (!space) return Ok{};
  for (int attempt = 1; !tracees_.Hold(*space); ++attempt) {
    if (space->tids.empty()) return Ok{};  // It has exited, or has a new address space.
    if (attempt == kMaxHoldAttempts) return Fail("one of its threads does not stop");
    tracees_.Release(*space);
    tracees_.HandleEventsFor(kSlowTickNs);
  }
  // The process may have changed since the plan was made. It cannot while it is held.
  Result<> patched = CheckMayPatch(*space->tids.begin(), setup_.rights);
  if (patched.ok()) {
    patched = PatchForTheFirstTime(space);
  } else {
    tracees_.Detach(*space);
  }
  tracees_.Release(*space);
  return patched;
}

Result<> PatchedTargets::PatchForTheFirstTime(const SpacePointer& space) {
  SpacePatcher& patcher = PatcherOf(space);
  PMUD_TRY(patcher.CheckCanBePatched());
  PMUD_ASSIGN(const std::vector<Error> failures, patcher.Update());
  if (!failures.empty()) return failures.front();
  return Ok{};
}

// A process's new children are traced from the moment that it is seized. One that was born between
// a search and that moment is found by the next search.
Result<> PatchedTargets::AttachToDescendants() {
  constexpr int kMaxSearches = 4;
  std::vector<pid_t> ancestors;
  for (const TargetProcess& target : setup_.targets) {
    if (!target.from_exec) ancestors.push_back(target.pid);
  }
  std::set<pid_t> seen(setup_.ignored.begin(), setup_.ignored.end());
  for (int search = 0; search < kMaxSearches && !ancestors.empty(); ++search) {
    const size_t seen_before = seen.size();
    for (const pid_t pid : ListDescendants(ancestors)) {
      const bool is_new = seen.insert(pid).second;
      if (is_new && setup_.rights.MayTrace(pid).ok())
        PMUD_TRY(AttachTo(pid, Tracee::Role::kTarget));
    }
    if (seen.size() == seen_before) break;
  }
  return Ok{};
}

// Events.

void PatchedTargets::OnParked(const Tracee& thread) { PatcherOf(thread.space).OnParked(thread); }

void PatchedTargets::OnFork(const SpacePointer& parent, const SpacePointer& child) {
  PatcherOf(child, &PatcherOf(parent));
}

void PatchedTargets::OnSharingChild(const Tracee& parent, const Tracee& child) {
  PatcherOf(parent.space).OnSharingChild(parent, child);
}

void PatchedTargets::OnVforkDone(const Tracee& parent, pid_t child) {
  PatcherOf(parent.space).OnVforkDone(parent, child);
}

void PatchedTargets::OnDeparture(const Tracee& thread, Departure how) {
  PatcherOf(thread.space).OnDeparture(thread, how);
}

void PatchedTargets::OnExec(const Tracee& thread) {
  last_records_ns_ = NowNs();
  next_poll_ns_ = 0;
  if (!setup_.rights.MayGoOnTracing(thread.tid)) forbidden_.insert(thread.space);
  PatcherOf(thread.space).OnExec(thread);
}

void PatchedTargets::OnSyscall(const Tracee& thread, const Syscall& call) {
  PatcherOf(thread.space).OnSyscall(thread, call);
}

TraceeListener::Delivery PatchedTargets::OnSignal(const Tracee& thread, int signal) {
  return PatcherOf(thread.space).OnSignal(thread, signal);
}

// The work between events.

void PatchedTargets::Step() {
  tracees_.HandleNextEvent();
  if (NowNs() >= next_poll_ns_) Poll();
  UpdateWhatIsDue();
}

void PatchedTargets::Poll() {
  const uint64_t now_ns = NowNs();
  std::erase_if(patchers_, [](const auto& entry) { return entry.first->tids.empty(); });
  std::erase_if(forbidden_, [](const SpacePointer& space) { return space->tids.empty(); });
  for (auto& [space, patcher] : patchers_) {
    const bool had_records = patcher.Poll(now_ns);
    if (had_records) last_records_ns_ = now_ns;
  }
  context_.collector.EndRound(now_ns);
  const bool may_send_many =
      setup_.settings.output == PMUD_OUTPUT_RECORDS || setup_.layout.settings.has_details != 0;
  const bool is_quick = may_send_many && now_ns - last_records_ns_ < kQuickTickLastsNs;
  const uint64_t tick_ns = is_quick ? kQuickTickNs : kSlowTickNs;
  events_.SetTick(tick_ns);
  next_poll_ns_ = now_ns + tick_ns / 2;
}

void PatchedTargets::UpdateWhatIsDue() {
  std::vector<SpacePointer> due;
  const uint64_t now_ns = NowNs();
  for (const auto& [space, patcher] : patchers_) {
    if (patcher.is_update_due(now_ns) && !space->tids.empty()) due.push_back(space);
  }
  for (const SpacePointer& space : due) Update(space);
}

void PatchedTargets::Update(const SpacePointer& space) {
  SpacePatcher& patcher = PatcherOf(space);
  const EngineTurn no_new_uprobes(EngineTurn::Engine::kPatch, kPatienceWithUprobes);
  if (!no_new_uprobes.is_taken()) return patcher.PostponeUpdate();
  // A lone thread that is slow to stop keeps no other waiting, so it need not be let go.
  const bool stays_held = space->tids.size() == 1 && space->is_held;
  if (!tracees_.Hold(*space)) {
    if (!stays_held) tracees_.Release(*space);
    patcher.PostponeUpdate();
    return;
  }
  if (forbidden_.erase(space) > 0) return tracees_.Detach(*space);
  if (!tracees_.HasTarget(*space)) {
    // This fails only if the child has been killed, or cannot be stopped again.
    if (RemovePatches(tracees_, *space).ok()) tracees_.Detach(*space);
    return;
  }
  const Result<std::vector<Error>> failures = patcher.Update();
  if (!failures.ok()) patcher.GiveUp();
  for (const Error& error : failures.ok() ? *failures : std::vector{failures.error()}) {
    if (error.code == ESRCH || space->tids.empty()) continue;
    context_.AddNotice(
        fmt::format("hits are missing in process {}, which cannot be patched: {}. Without --fast "
                    "they are seen.",
                    space->pid, error.message));
  }
  tracees_.Release(*space);
}

void PatchedTargets::SetPatches(const PatchSets& sets) {
  context_.sets = sets;
  for (auto& [space, patcher] : patchers_) patcher.LookForNewCode();
  UpdateWhatIsDue();
}

AgentSums PatchedTargets::ReadSums() {
  Poll();
  AgentSums sums = context_.collector.sums();
  for (const auto& [space, patcher] : patchers_) patcher.AddCounts(sums);
  return sums;
}

void PatchedTargets::Finish() {
  events_.SetTick(kQuickTickNs);
  const auto end_calls = [this](const SpacePointer& space) { return PatcherOf(space).EndCalls(); };
  for (const pid_t pid : DetachFromAll(tracees_, end_calls)) {
    context_.news.AddNotice(fmt::format(
        "process {0} still has its patches, because one of its threads does not stop. They do "
        "nothing now. Take them off later with: pmuclient clean {0}",
        pid));
  }
  patchers_.clear();
}

}  // namespace pmud
