// Tells what the scheduler does with the threads that are in a probed call, whichever engine has
// the probes. The daemon's implementation is in bpf/, and bpf/why/events.h is its kernel side.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/stacks/stack_copy.h"
#include "daemon/why/kernel_stacks.h"
#include "trace/why_to_encode.h"

namespace pmud {

struct StackChunk {
  uint64_t address = 0;
  StackCopy::Words words;
};

// A stack that has yet to be walked. It shares the chunks that are as in earlier copies.
struct SavedStack {
  std::array<__u64, PMUD_REGISTERS> registers;
  std::vector<std::shared_ptr<const StackChunk>> chunks;
};

// A thread as it was at one event.
struct ThreadSnapshot {
  // It is another user's, and the session is a member's. Only the kernel stack is known then.
  bool is_hidden = false;
  bool is_traced = false;
  bool is_in_iowait = false;
  uint64_t time_ns = 0;
  // They are 0 if it is outside the daemon's pid namespace.
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;
  int syscall = -1;
  // It is never null.
  const KernelStack* kernel_stack = nullptr;

  // Its own stack is first a copy, and once that is walked, frames. Both may be missing.
  std::unique_ptr<SavedStack> saved_stack;
  StackToEncode stack;
  uint64_t first_argument = 0;
};

// abi/bpf/why.h explains the fields.
struct SchedulerEvent {
  enum class Type { kBlocked, kStopped, kPreempted, kWoken, kResumed, kSampled, kExited };

  Type type = Type::kSampled;
  uint32_t tid = 0;
  uint64_t time_ns = 0;
  uint32_t absence = 0;
  uint32_t period = 0;
  // The waker for kWoken, and the thread itself for kBlocked, kStopped and kSampled.
  std::shared_ptr<ThreadSnapshot> snapshot;
};

class SchedulerWatch {
 public:
  struct Losses {
    uint64_t events = 0;
    uint64_t last_ns = 0;
  };

  // It may block.
  virtual ~SchedulerWatch() = default;

  // It signals an edge when Drain is due.
  virtual int wake_fd() const = 0;
  // Passes on all the events that were sent before this call. With none it takes nanoseconds.
  virtual void Drain(const std::function<void(SchedulerEvent)>& take) = 0;
  virtual Losses losses() const = 0;
  // Samples the CPUs that have come online too.
  virtual void Maintain() = 0;
};

}  // namespace pmud
