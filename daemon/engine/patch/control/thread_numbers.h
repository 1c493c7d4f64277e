// Lets each thread of an address space find out its number for the agent, and its CPU.
//
// A number is the thread's index plus 1, PMUD_AGENT_UNTRACED, or 0 if it has none. The hits of a
// thread that finds none are counted as lost. thread_numbers_x86.cc and thread_numbers_arm64.cc
// implement this.
#pragma once

#include <memory>

#include "abi/agent.h"
#include "daemon/engine/patch/ptrace/tracees.h"

namespace pmud {

// Each method is for a thread that is stopped.
class ThreadNumbers {
 public:
  virtual ~ThreadNumbers() = default;
  virtual void Give(pid_t tid, uint64_t number) = 0;

  // These take the events of TraceeListener.
  virtual void OnParked(pid_t /*tid*/) {}
  virtual void OnSyscall(pid_t /*tid*/) {}
  virtual void OnSharingChild(pid_t /*parent*/, const Tracee& /*child*/) {}
  virtual void OnVforkDone(pid_t /*parent*/, pid_t /*child*/) {}
  virtual void OnDeparture(pid_t /*tid*/) {}
};

// The references must outlive the result.
std::unique_ptr<ThreadNumbers> MakeThreadNumbers(AddressSpace& space, pmud_control& control,
                                                 const pmud_agent_settings& settings);

// These two are for an address space that is held.
Result<> CheckThreadsCanHaveNumbers(const AddressSpace& space);
void RemoveThreadNumbers(const AddressSpace& space);

}  // namespace pmud
