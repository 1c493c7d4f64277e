// The agent in one address space: its code, its shared memory, and its table of further mappings.
#pragma once

#include <span>
#include <vector>

#include "daemon/access/budget.h"
#include "daemon/engine/gate.h"
#include "daemon/engine/patch/agent/agent_layout.h"
#include "daemon/engine/patch/agent/file_passing.h"
#include "daemon/engine/patch/agent/rule_tables.h"
#include "daemon/engine/patch/agent/shared_memory.h"
#include "daemon/files/code_file.h"

namespace pmud {

struct MarkerSemaphore {
  std::shared_ptr<CodeFile> file;
  uint64_t offset = 0;

  auto operator<=>(const MarkerSemaphore&) const = default;
};

// What the agents of one session have in common.
struct AgentContext {
  const AgentLayout& layout;
  // It is null if the agents need none.
  Gate* gate = nullptr;
  const SessionRules& rules;
  const std::span<const MarkerSemaphore> semaphores;
  // The shared memory counts against the first, and each process's probes against the second.
  const Budget memory_budget{};
  const Budget probe_budget{};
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
  // Returns the bytes of a call's pmud_agent_details, which are none if hits have no details.
  std::string_view DetailsOfCall(size_t number) const;
  // The session must take stacks.
  pmud_rule* rules() const;
  const AgentContext& context() const { return context_; }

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
  struct MappedAnswers {
    std::unique_ptr<AnswerMap> map;
    uint64_t address = 0;
  };

  AgentMemory(AgentContext& context, const ProcessMemory& memory, SharedMemory control,
              std::vector<Share> shares)
      : context_(context),
        memory_(memory),
        control_(std::move(control)),
        shares_(std::move(shares)) {}

  static Result<std::unique_ptr<AgentMemory>> MapControl(AgentContext& context,
                                                         const ProcessMemory& memory,
                                                         Injector& injector, uint64_t address);
  Result<> MapThreads(Injector& injector, uint64_t address, size_t count);
  Result<> MapAnswers(Injector& injector);
  pmud_thread_entry EntryFor(size_t index, uint64_t address) const;
  Result<> MapGate(Injector& injector);
  SharedScratch Scratch() const;

  AgentContext& context_;
  const ProcessMemory& memory_;
  SharedMemory control_;
  std::vector<Share> shares_;
  std::vector<pmud_region> regions_;
  std::vector<SharedMemory> thread_memories_;
  std::vector<MappedAnswers> answers_;
  // Where each thread's memory is in the daemon, and in the target.
  std::vector<pmud_thread*> threads_;
  std::vector<uint64_t> thread_addresses_;
  std::vector<uint32_t> free_threads_;
};

}  // namespace pmud
