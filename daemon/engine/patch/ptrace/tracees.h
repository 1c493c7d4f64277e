// Keeps track of traced threads as they fork, exec and exit, and stops those of one address space.
//
//   PMUD_ASSIGN(const SpacePointer space, tracees.Seize(pid, Role::kTarget));
//   if (tracees.Hold(*space)) { ...change its code... }
//   tracees.Release(*space);
//   while (tracing) tracees.HandleNextEvent();
//
// Every event stops its thread until it is handled here, so the caller must not block for long.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/engine/patch/ptrace/injector.h"
#include "daemon/engine/patch/ptrace/tracee.h"

namespace pmud {

// Is told of each event while the thread is stopped. It may not hold or release an address space.
class TraceeListener {
 public:
  enum class Departure { kExit, kExec, kKilled };
  enum class Delivery { kDeliver, kDeliverAndPark, kDrop };

  virtual ~TraceeListener() = default;
  virtual void OnParked(const Tracee& /*thread*/) {}
  virtual void OnFork(const SpacePointer& /*parent*/, const SpacePointer& /*child*/) {}
  // The child is a thread, or a process with the same memory. Only the parent is known to be
  // stopped.
  virtual void OnSharingChild(const Tracee& /*parent*/, const Tracee& /*child*/) {}
  virtual void OnVforkDone(const Tracee& /*parent*/, pid_t /*child*/) {}
  // The thread is about to leave its address space.
  virtual void OnDeparture(const Tracee& /*thread*/, Departure /*how*/) {}
  // The thread has its new address space.
  virtual void OnExec(const Tracee& /*thread*/) {}
  virtual void OnSyscall(const Tracee& /*thread*/, const Syscall& /*call*/) {}
  virtual Delivery OnSignal(const Tracee& /*thread*/, int /*signal*/) { return Delivery::kDeliver; }
};

class Tracees {
 public:
  // `child_role` is what the children of a target become.
  Tracees(StopEvents& events, TraceeListener& listener, Tracee::Role child_role)
      : events_(events), listener_(listener), child_role_(child_role) {}

  // Returns null if the process has exited, or is traced by this already.
  Result<SpacePointer> Seize(pid_t pid, Tracee::Role role);
  // Returns at the next tick if there is none.
  void HandleNextEvent();
  void HandleEventsFor(uint64_t duration_ns);

  // Parks all its threads. Returns false if they are gone, or if one does not stop within 100 ms.
  bool Hold(AddressSpace& space);
  void Release(AddressSpace& space);

  // These three are for an address space that is held.

  // Lets some of its threads run for a moment, and holds it again.
  bool RunBriefly(AddressSpace& space, const std::set<pid_t>& tids, uint64_t duration_ns);
  Injector InjectorFor(pid_t tid);
  void Detach(AddressSpace& space);

  bool HasTarget(const AddressSpace& space) const;
  const Tracee& at(pid_t tid) const { return threads_.at(tid); }
  const std::set<SpacePointer>& spaces() const { return spaces_; }

 private:
  // A child may stop before its parent has said that it has made one.
  struct EarlyStop {
    StopEvent event;
    uint64_t time_ns = 0;
  };

  Result<SpacePointer> AddSpace(pid_t pid, pid_t tid);
  Tracee& AddThread(pid_t pid, pid_t tid, Tracee::Role role, const SpacePointer& space);
  void Forget(pid_t tid);
  void Depart(pid_t tid, TraceeListener::Departure how);

  void Handle(const StopEvent& event);
  void HandleUnknownThread(const StopEvent& event);
  void HandlePark(Tracee& thread, const StopEvent& event);
  void HandleSignal(Tracee& thread, int signal);
  void HandleSyscall(Tracee& thread);
  void HandleNewTask(Tracee& parent);
  void HandleExec(pid_t pid);
  void GiveEachThreadATurn();
  void AdoptOrphans();

  bool IsParked(const AddressSpace& space) const;

  StopEvents& events_;
  TraceeListener& listener_;
  const Tracee::Role child_role_;
  std::map<pid_t, Tracee> threads_;
  std::set<SpacePointer> spaces_;
  std::map<pid_t, EarlyStop> early_stops_;
  size_t events_since_turns_ = 0;
};

}  // namespace pmud
