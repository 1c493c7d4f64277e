#include "daemon/engine/patch/ptrace/tracees.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/clock.h"
#include "daemon/engine/patch/ptrace/transfer_keeper.h"

namespace pmud {
namespace {

using Departure = TraceeListener::Departure;

// The threads that have stopped wait this long, at most, for one that cannot.
constexpr uint64_t kMaxHoldWaitNs = 100 * kNsPerMs;
constexpr uint64_t kOrphanAgeNs = 2 * kNsPerSecond;

// `parent` is in the system call that has made a thread or a process.
uint64_t CloneFlagsOf(const Tracee& parent) {
  const Syscall call = SyscallOf(parent.tid).value_or(Syscall());
  if (call.number == SYS_clone3)
    return parent.space->memory.ReadAs<uint64_t>(call.arguments[0]).value_or(0);
  return call.number == SYS_clone ? call.arguments[0] : 0;
}

// Returns false if there is no need, since the thread has exited or has been traced from its birth.
Result<bool> SeizeThread(pid_t pid, pid_t tid) {
  const Result<> seized = Seize(tid);
  if (seized.ok()) return true;
  const pid_t tracer = TracerOf(tid);
  if (tracer == gettid() || !IsLiveThread(pid, tid)) return false;
  if (tracer != 0) return Fail("a debugger, or another trace with --fast, is attached to it");
  return seized.error();
}

bool IsWatched(const Tracee& thread) {
  return thread.space->stops_at_syscalls || thread.space->watched_tids.contains(thread.tid);
}

Until NextStopOf(const Tracee& thread) {
  const bool wants_syscalls =
      IsWatched(thread) || thread.has_late_call() || thread.sleep.watches_syscalls() ||
      thread.interrupted.watches_syscalls() || thread.space->open_handlers.watches(thread.tid);
  return wants_syscalls ? Until::kSyscall : Until::kEvent;
}

bool MustPark(const Tracee& thread) { return thread.space->is_held && !thread.is_vfork_child; }

void AskToPark(Tracee& thread) {
  thread.interrupted.BeforeStop(thread.tid);
  Interrupt(thread.tid);
}

// For a thread that has stopped, but is not parked.
void Resume(Tracee& thread, int signal = 0) {
  if (MustPark(thread)) AskToPark(thread);
  Continue(thread.tid, NextStopOf(thread), signal);
}

// `signal` is 0 if the thread has parked.
void HideStopFromSyscall(Tracee& thread, int signal) {
  const ProcessMemory& memory = thread.space->memory;
  const std::optional<Syscall> call = thread.interrupted.OnStop(thread.tid, signal, memory);
  if (thread.interrupted.TakeMissedCall()) thread.space->has_cut_call_short = true;
  if (call) thread.sleep.OnStop(thread.tid, signal, *call, memory);
  KeepTransferGoing(thread.tid, signal, call, memory);
}

void Unpark(Tracee& thread) {
  thread.is_parked = false;
  if (thread.is_in_group_stop) {
    Listen(thread.tid);
  } else {
    Continue(thread.tid, NextStopOf(thread));
  }
}

}  // namespace

Result<SpacePointer> Tracees::AddSpace(pid_t pid, pid_t tid) {
  PMUD_ASSIGN(ProcessMemory memory, ProcessMemory::Open(tid, ProcessMemory::Access::kReadAndWrite));
  return std::make_shared<AddressSpace>(
      AddressSpace{pid, std::move(memory), {}, /*is_new=*/true, /*is_held=*/true});
}

Tracee& Tracees::AddThread(pid_t pid, pid_t tid, Tracee::Role role, const SpacePointer& space) {
  spaces_.insert(space);
  space->tids.insert(tid);
  return threads_[tid] = {.pid = pid, .tid = tid, .role = role, .space = space};
}

void Tracees::Forget(pid_t tid) {
  const SpacePointer space = threads_.at(tid).space;
  if (threads_.at(tid).has_late_call()) space->late_call.reset();
  threads_.erase(tid);
  space->tids.erase(tid);
  space->watched_tids.erase(tid);
  space->open_handlers.OnDeparture(tid);
  if (space->tids.empty()) spaces_.erase(space);
}

void Tracees::Depart(pid_t tid, Departure how) {
  if (!threads_.contains(tid)) return;
  listener_.OnDeparture(threads_.at(tid), how);
  Forget(tid);
}

// A thread that is not seized yet may make more, so this goes on until it finds no new one.
Result<SpacePointer> Tracees::Seize(pid_t pid, Tracee::Role role) {
  SpacePointer space;
  for (bool found_more = true; found_more;) {
    found_more = false;
    for (const pid_t tid : ListThreads(pid)) {
      if (threads_.contains(tid)) continue;
      PMUD_ASSIGN(const bool is_seized, SeizeThread(pid, tid));
      if (!is_seized) continue;
      if (!space) {
        PMUD_ASSIGN(space, AddSpace(pid, tid));
        space->is_new = false;
        space->is_held = false;
      }
      AddThread(pid, tid, role, space);
      found_more = true;
    }
  }
  return space;
}

bool Tracees::HasTarget(const AddressSpace& space) const {
  return std::ranges::any_of(space.tids,
                             [this](pid_t tid) { return at(tid).role == Tracee::Role::kTarget; });
}

// Holding and releasing.

bool Tracees::IsParked(const AddressSpace& space) const {
  return std::ranges::all_of(space.tids, [this](pid_t tid) { return at(tid).is_parked; });
}

bool Tracees::Hold(AddressSpace& space) {
  space.is_held = true;
  for (const pid_t tid : space.tids) {
    Tracee& thread = threads_.at(tid);
    if (MustPark(thread) && !thread.is_parked && !thread.is_new) AskToPark(thread);
  }
  const uint64_t deadline_ns = NowNs() + kMaxHoldWaitNs;
  while (!IsParked(space) || events_.HasAnyKept()) {
    if (NowNs() > deadline_ns) return false;
    HandleNextEvent();
  }
  return !space.tids.empty();
}

void Tracees::Release(AddressSpace& space) {
  space.is_held = false;
  for (const pid_t tid : space.tids) {
    Tracee& thread = threads_.at(tid);
    if (thread.is_parked) Unpark(thread);
  }
}

bool Tracees::RunBriefly(AddressSpace& space, const std::set<pid_t>& tids, uint64_t duration_ns) {
  for (const pid_t tid : tids) Unpark(threads_.at(tid));
  HandleEventsFor(duration_ns);
  return Hold(space);
}

Injector Tracees::InjectorFor(pid_t tid) { return {events_, threads_.at(tid)}; }

void Tracees::Detach(AddressSpace& space) {
  for (const pid_t tid : space.ListTids()) {
    pmud::Detach(tid);
    Forget(tid);
  }
}

// Events.

void Tracees::HandleNextEvent() {
  constexpr size_t kMinEventsBetweenTurns = 64;
  if (const std::optional<StopEvent> event = events_.Next()) {
    Handle(*event);
    ++events_since_turns_;
  }
  if (events_.HasAnyKept()) return;
  if (events_since_turns_ > kMinEventsBetweenTurns + threads_.size()) GiveEachThreadATurn();
  if (!early_stops_.empty()) AdoptOrphans();
}

// The kernel always reports the first stopped thread of its list. So a few that stop all the time
// would keep the others waiting for ever.
void Tracees::GiveEachThreadATurn() {
  events_since_turns_ = 0;
  std::vector<pid_t> tids;
  for (const auto& [tid, thread] : threads_) tids.push_back(tid);
  for (const pid_t tid : tids) {
    if (const std::optional<StopEvent> event = TakeEventOf(tid)) Handle(*event);
  }
}

void Tracees::HandleEventsFor(uint64_t duration_ns) {
  const uint64_t end_ns = NowNs() + duration_ns;
  while (NowNs() < end_ns) HandleNextEvent();
}

void Tracees::Handle(const StopEvent& event) {
  using enum StopEvent::Kind;
  if (event.kind == kExec) return HandleExec(event.tid);
  const auto found = threads_.find(event.tid);
  if (found == threads_.end()) return HandleUnknownThread(event);
  Tracee& thread = found->second;
  thread.is_parked = false;
  FollowLateCall(thread);
  switch (event.kind) {
    case kParked:
    case kGroupStop:
      return HandlePark(thread, event);
    case kSignal:
      return HandleSignal(thread, event.signal);
    case kSyscall:
      return HandleSyscall(thread);
    case kNewTask:
      return HandleNewTask(thread);
    case kVforkDone:
      listener_.OnVforkDone(thread, OtherTidOfEvent(thread.tid));
      return Resume(thread);
    case kExit:
      Depart(event.tid, Departure::kExit);
      return pmud::Detach(event.tid);
    default:
      return Depart(event.tid, Departure::kKilled);
  }
}

void Tracees::HandleUnknownThread(const StopEvent& event) {
  using enum StopEvent::Kind;
  early_stops_.erase(event.tid);
  if (event.kind == kParked || event.kind == kGroupStop) {
    early_stops_[event.tid] = {event, NowNs()};
  } else if (event.kind != kGone) {
    pmud::Detach(event.tid);
  }
}

void Tracees::HandlePark(Tracee& thread, const StopEvent& event) {
  thread.is_parked = true;
  thread.is_in_group_stop = event.kind == StopEvent::Kind::kGroupStop;
  HideStopFromSyscall(thread, /*signal=*/0);
  listener_.OnParked(thread);
  thread.is_new = false;
  // The listener may have left it in an injected call.
  if (thread.is_parked && !MustPark(thread)) Unpark(thread);
}

void Tracees::HandleSignal(Tracee& thread, int signal) {
  using enum TraceeListener::Delivery;
  HideStopFromSyscall(thread, signal);
  const TraceeListener::Delivery delivery = listener_.OnSignal(thread, signal);
  if (delivery == kDeliverAndPark) Interrupt(thread.tid);
  Resume(thread, delivery == kDrop ? 0 : signal);
}

void Tracees::HandleSyscall(Tracee& thread) {
  if (const std::optional<Syscall> call = SyscallOf(thread.tid)) {
    thread.sleep.OnSyscallStop(*call);
    thread.space->open_handlers.OnSyscallStop(thread.tid, *call, thread.space->memory);
    // This stop may have used up a request to park.
    if (thread.interrupted.OnSyscallStop(thread.tid, *call)) AskToPark(thread);
    if (IsWatched(thread)) listener_.OnSyscall(thread, *call);
  }
  Resume(thread);
}

void Tracees::HandleNewTask(Tracee& parent) {
  const pid_t tid = OtherTidOfEvent(parent.tid);
  const uint64_t flags = CloneFlagsOf(parent);
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  const bool shares_memory = (flags & CLONE_VM) != 0;
  const bool is_of_target = parent.role == Tracee::Role::kTarget;
  const Tracee::Role role = is_thread || !is_of_target ? parent.role : child_role_;

  // This fails if either of the two has been killed meanwhile.
  const Result<SpacePointer> space = shares_memory ? parent.space : AddSpace(tid, tid);
  if (tid != 0 && space.ok()) {
    if (!shares_memory) {
      (*space)->open_handlers.InheritFrom(parent.space->open_handlers);
      listener_.OnFork(parent.space, *space);
    }
    Tracee& child = AddThread(is_thread ? parent.pid : tid, tid, role, *space);
    child.is_new = true;
    child.is_vfork_child = shares_memory && (flags & CLONE_VFORK) != 0;
    if (shares_memory) listener_.OnSharingChild(parent, child);
    if (const auto early = early_stops_.extract(tid)) events_.KeepForLater(early.mapped().event);
  }
  Resume(parent);
}

// The thread that has called exec now has the id of its process, and all the others are gone.
void Tracees::HandleExec(pid_t pid) {
  const pid_t former_tid = OtherTidOfEvent(pid);
  const auto found = threads_.find(former_tid);
  const bool is_target =
      found != threads_.end() && found->second.role != Tracee::Role::kUntracedChild;
  Depart(former_tid, Departure::kExec);
  Depart(pid, Departure::kKilled);
  const Result<SpacePointer> space = AddSpace(pid, pid);
  if (!is_target || !space.ok()) return pmud::Detach(pid);
  Tracee& thread = AddThread(pid, pid, Tracee::Role::kTarget, *space);
  listener_.OnExec(thread);
  Resume(thread);
}

// A parent that is killed in the middle of a fork never reports its child.
void Tracees::AdoptOrphans() {
  const uint64_t now_ns = NowNs();
  const auto is_old = [now_ns](const auto& tid_and_stop) {
    return tid_and_stop.second.time_ns + kOrphanAgeNs < now_ns;
  };
  if (std::ranges::none_of(early_stops_, is_old)) return;
  // The parent's report may be waiting, as when the daemon itself has been stopped.
  GiveEachThreadATurn();
  std::erase_if(early_stops_, [&](const auto& tid_and_stop) {
    const auto& [tid, stop] = tid_and_stop;
    if (!is_old(tid_and_stop)) return false;
    const Result<SpacePointer> space = AddSpace(tid, tid);
    if (space.ok()) {
      AddThread(tid, tid, Tracee::Role::kUntracedChild, *space).is_new = true;
      events_.KeepForLater(stop.event);
    } else {
      pmud::Detach(tid);
    }
    return true;
  });
}

}  // namespace pmud
