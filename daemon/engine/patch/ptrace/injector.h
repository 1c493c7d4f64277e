// Makes a parked thread do a system call for us, such as mmap, and parks it again as it was.
//
// The daemon may be killed at any instant, and the thread then runs on from wherever it is. So the
// call is made by a few instructions that go on to restore the thread's registers by themselves.
// They are written into the unused end of the vDSO, which every process has from its first instant.
#pragma once

#include "common/os/process.h"
#include "daemon/engine/patch/memory/process_memory.h"
#include "daemon/engine/patch/ptrace/interrupted_calls.h"
#include "daemon/engine/patch/ptrace/stop_events.h"

namespace pmud {

class Injector {
 public:
  using Arguments = Syscall::Arguments;

  // The thread may get a signal or a group stop meanwhile. The last two are told of that.
  Injector(StopEvents& events, const ProcessMemory& memory, pid_t tid,
           InterruptedCalls& interrupted, bool& is_in_group_stop)
      : events_(events),
        memory_(memory),
        tid_(tid),
        interrupted_(interrupted),
        is_in_group_stop_(is_in_group_stop) {}

  pid_t tid() const { return tid_; }

  // Fails if the thread cannot be made to do any call. Call does this by itself.
  Result<> Prepare();
  // `name` is for the error.
  Result<uint64_t> Call(std::string_view name, long number, const Arguments& arguments);

 private:
  // Returns nothing if a signal came first. The thread is then parked at the start of its handler.
  Result<std::optional<uint64_t>> TryCall(long number, const Arguments& arguments);
  Result<> RevealRestart();
  Result<StopEvent> RunToSyscallOrSignal();
  Result<StopEvent> RunToNextStop(Until until, int signal = 0);
  Result<> Park(int signal);

  StopEvents& events_;
  const ProcessMemory& memory_;
  const pid_t tid_;
  InterruptedCalls& interrupted_;
  bool& is_in_group_stop_;
  uint64_t code_address_ = 0;
  bool has_seccomp_ = false;
};

// Returns 0 if the process has no vDSO.
uint64_t AddressOfInjectedCode(const std::vector<Mapping>& mappings);

// These are about the instructions that a killed daemon may have left in the vDSO.
bool HasInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings);
bool IsInInjectedCode(const std::vector<Mapping>& mappings, uint64_t pc);
void EraseInjectedCode(const ProcessMemory& memory, const std::vector<Mapping>& mappings);

}  // namespace pmud
