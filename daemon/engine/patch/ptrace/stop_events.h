// The threads that one thread of the daemon traces with ptrace, and the events at which they stop.
//
// The kernel ties a traced thread to the one thread that seized it. So everything in this folder
// must be used on that thread. When it ends, for whatever reason, all its tracees run on.
#pragma once

#include <sys/types.h>

#include <ctime>
#include <deque>
#include <memory>
#include <optional>

#include "common/result.h"
#include "daemon/engine/patch/ptrace/registers.h"

namespace pmud {

struct StopEvent {
  enum class Kind {
    // It has been interrupted, or has just been created. Only here may its registers be changed.
    kParked,
    // The same, and its process has been stopped, as by SIGSTOP.
    kGroupStop,
    kSignal,  // It is about to get a signal.
    kSyscall,
    kNewTask,    // It has made a thread or a process.
    kVforkDone,  // Its child of vfork has left their memory, so it is about to go on.
    kExec,
    kExit,  // It is exiting, but still has its memory.
    kGone,
  };

  pid_t tid = 0;
  Kind kind = Kind::kGone;
  int signal = 0;
};

class StopEvents {
 public:
  static Result<std::unique_ptr<StopEvents>> Create();
  StopEvents(const StopEvents&) = delete;
  ~StopEvents();

  // A timer ends each wait after at most this long.
  void SetTick(uint64_t tick_ns);

  // Returns nothing at a tick.
  std::optional<StopEvent> Next();
  // Returns nothing if the thread has none in 2 s.
  std::optional<StopEvent> NextOf(pid_t tid);
  void KeepForLater(const StopEvent& event) { kept_.push_back(event); }
  bool HasAnyKept() const { return !kept_.empty(); }
  bool HasKeptFor(pid_t tid) const;

 private:
  explicit StopEvents(timer_t timer) : timer_(timer) {}

  timer_t timer_;
  uint64_t tick_ns_ = 0;
  std::deque<StopEvent> kept_;
};

// Does not wait.
std::optional<StopEvent> TakeEventOf(pid_t tid);

// Returns the thread that traces this one, or 0. Any thread may call it.
pid_t TracerOf(pid_t tid);

// Seizing a thread does not stop it.
Result<> Seize(pid_t tid);
// Asks it to park. Any other stop that comes first uses the request up.
void Interrupt(pid_t tid);

// The rest are for a stopped thread. They fail only if it has been killed, which is an event.
enum class Until { kEvent, kSyscall };
void Continue(pid_t tid, Until until = Until::kEvent, int signal = 0);
// Leaves it in its group stop, from which SIGCONT can wake it.
void Listen(pid_t tid);
void Detach(pid_t tid);

// At kSignal, whether the kernel has raised the signal because of the thread's instruction.
bool IsFault(pid_t tid, int signal);
// At kNewTask and kVforkDone this is the child's id, and at kExec the id that the thread had
// before. It is 0 if the thread has been killed.
pid_t OtherTidOfEvent(pid_t tid);

// Fails if the daemon itself runs under seccomp.
enum class Seccomp { kApplies, kSuspended };
Result<> SetSeccomp(pid_t tid, Seccomp seccomp);

}  // namespace pmud
