// Makes a parked thread do a system call for us, such as mmap, and parks it again as it was.
//
// The daemon may be killed at any instant, and the thread then runs on from wherever it is. So the
// call is made by a few instructions that go on to restore the thread's registers by themselves.
// They are written into the unused end of the vDSO, which every process has from its first instant.
#pragma once

#include "common/os/process.h"
#include "daemon/engine/patch/ptrace/stop_events.h"
#include "daemon/engine/patch/ptrace/tracee.h"

namespace pmud {

class Injector {
 public:
  using Arguments = Syscall::Arguments;

  Injector(StopEvents& events, Tracee& thread)
      : events_(events), thread_(thread), memory_(thread.space->memory), tid_(thread.tid) {}

  pid_t tid() const { return tid_; }

  // Fails if the thread cannot be made to do any call. Call does this by itself.
  Result<> Prepare();
  // `name` is for the error.
  Result<uint64_t> Call(std::string_view name, long number, const Arguments& arguments);
  // Fails once a call has taken too long. The thread then finishes it by itself, and may run on at
  // any instant, so the process's code must not be changed.
  Result<> CheckIsParked() const;

 private:
  // Returns nothing if a signal came first. The thread is then parked at the start of its handler.
  Result<std::optional<uint64_t>> TryCall(long number, const Arguments& arguments);
  Result<> RevealRestart();
  Result<StopEvent> RunToSyscallOrSignal();
  Result<StopEvent> RunToNextStop(Until until, int signal = 0);
  Result<> Park(int signal);

  StopEvents& events_;
  Tracee& thread_;
  const ProcessMemory& memory_;
  const pid_t tid_;
  uint64_t code_address_ = 0;
  bool has_seccomp_ = false;
};

// Call this at each stop of a thread. It acts only after an injected call that took too long.
void FollowLateCall(Tracee& thread);

// Returns 0 if the process has no vDSO.
uint64_t AddressOfInjectedCode(const std::vector<Mapping>& mappings);

// These are about the instructions that a killed daemon may have left in the vDSO.
bool HasInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings);
bool IsInInjectedCode(const std::vector<Mapping>& mappings, uint64_t pc);
void EraseInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings);

}  // namespace pmud
