// The agent in one address space: its code, its shared memory, and its table of further mappings.
#pragma once

#include <span>
#include <vector>

#include "daemon/access/budget.h"
#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/shared_memory.h"

namespace pmud {

// What the agents of one session have in common.
struct AgentContext {
  const AgentLayout layout;
  // The shared memory counts against this.
  const Budget budget{};
  OwnedMemories owned;
};

class AgentMemory {
 public:
  static Result<std::unique_ptr<AgentMemory>> Inject(AgentContext& context,
                                                     const ProcessMemory& memory,
                                                     Injector& injector);
  // A forked child has its parent's agent at `address`. This gives it shared memory of its own.
  static Result<std::unique_ptr<AgentMemory>> Adopt(AgentContext& context,
                                                    const ProcessMemory& memory, Injector& injector,
                                                    uint64_t address);
  AgentMemory(const AgentMemory&) = delete;
  // The agent goes quiet, but stays in the target.
  ~AgentMemory() { context_.owned.Remove(control_); }

  // In the target. It is that of the entry point too.
  uint64_t address() const { return control_.address_in_target() - sizeof(pmud_agent); }
  pmud_control& control() const { return *reinterpret_cast<pmud_control*>(control_.data()); }
  // The entries that have been used, by their numbers.
  std::span<pmud_agent_call> calls() const;

  // Makes room for so many more threads.
  Result<> ReserveThreads(size_t count, Injector& injector);
  // Returns the index of a pmud_thread that is all zeros.
  Result<uint32_t> TakeThread(Injector& injector);
  void ReturnThread(uint32_t index);
  pmud_thread& thread(uint32_t index) const { return *threads_[index]; }

  // Returns the entry's index.
  Result<size_t> AddRegion(const pmud_region& region);
  // Unmaps it too.
  Result<> RemoveRegion(size_t index, Injector& injector);

  // The process must be stopped. Those that do not fit are left out.
  Result<> SetFollowed(const std::vector<uint64_t>& functions);

 private:
  AgentMemory(AgentContext& context, const ProcessMemory& memory, SharedMemory control, Share share)
      : context_(context),
        memory_(memory),
        control_(std::move(control)),
        shares_{std::move(share)} {}

  static Result<std::unique_ptr<AgentMemory>> MapControl(AgentContext& context,
                                                         const ProcessMemory& memory,
                                                         Injector& injector, uint64_t address);
  Result<> MapThreads(Injector& injector, uint64_t address, size_t count);

  AgentContext& context_;
  const ProcessMemory& memory_;
  SharedMemory control_;
  std::vector<Share> shares_;
  std::vector<pmud_region> regions_;
  std::vector<SharedMemory> thread_memories_;
  std::vector<pmud_thread*> threads_;
  std::vector<uint32_t> free_threads_;
};

}  // namespace pmud
