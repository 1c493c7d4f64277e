// One address space that has the agent: its patches, its threads, and its calls in progress.
//
// This does not stop or start threads. Each method says which of them must be parked.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "daemon/engine/patch/agent/collector.h"
#include "daemon/engine/patch/process/gone_frames.h"
#include "daemon/engine/patch/process/placed_patches.h"

namespace pmud {

// The target can write any number of jump destinations.
inline constexpr size_t kMaxKnownJumps = 65'536;

class PatchedProcess {
 public:
  // What a forked child has from its parent.
  struct Inheritance {
    uint64_t agent_address = 0;
    PlacedPatches patches;
  };

  // The injector's thread must be parked. The references must outlive the result.
  static Result<std::unique_ptr<PatchedProcess>> Create(
      pid_t pid, const ProcessMemory& memory, Injector& injector, AgentContext& context,
      Collector& collector, const std::optional<Inheritance>& inheritance);
  PatchedProcess(const PatchedProcess&) = delete;
  // Collects all that is left.
  ~PatchedProcess();

  Inheritance ForChild() const { return {agent_->address(), patches_}; }
  AgentMemory& agent() { return *agent_; }
  PlacedPatches& patches() { return patches_; }
  void SetState(pmud_agent_state state);

  // Gives the injector's thread its memory, and returns its number for the agent.
  Result<uint64_t> AddThread(pid_t pid, Injector& injector);
  // Ends the calls on the thread's own stack. `sp` is unset if the thread's memory is gone.
  void RemoveThread(pid_t tid, std::optional<uint64_t> sp, Collector::Name name);

  bool IsInAgent(uint64_t pc) const { return pc - agent_->address() < PMUD_AGENT_CODE_BYTES; }
  // Whether the thread is in the middle of a hit, as far as the agent knows.
  bool IsBusy(pid_t tid) const;
  // A parked thread that was busy has just entered a signal handler.
  void NoteSignalHandler(pid_t tid);

  // Reports every call in progress as `how`, unless its frame is gone. No thread may be running.
  void EndAllCalls(pmud_ended how);
  // Reports only those whose frame is gone. The threads may be running.
  void EndUnwoundCalls();
  // Reports as pending the calls that may have lost their exits: those of these probes, and those
  // that have jumped to another function. No thread may be running.
  void EndCallsWithoutExits(const std::set<uint32_t>& probes);

  // Brings the unwind rules and the markers' semaphores up to date with the process's mappings.
  void FollowMappings();
  // Returns whether any thread had records. Now and then it also follows the mappings.
  bool Collect();
  void AddCounts(AgentSums& sums) const;
  // Returns the new addresses that calls have jumped to, and could not be followed to.
  std::vector<uint64_t> TakeJumps();

 private:
  struct Thread {
    AgentThread collected;
    uint32_t index = 0;
  };

  PatchedProcess(pid_t pid, const ProcessMemory& memory, Collector& collector,
                 std::unique_ptr<AgentMemory> agent);

  bool CollectRecords(Collector::WhenFull when_full);
  std::vector<UnfinishedCall> ReadChain(size_t number, pmud_agent_call first,
                                        size_t max_calls) const;
  // `ending_of` returns how the calls of one frame have ended, or nothing if they may go on.
  using EndingOf =
      std::function<std::optional<pmud_ended>(const pmud_agent_call& first, bool is_frame_gone)>;
  void EndCalls(const EndingOf& ending_of);
  pmud_ended UnseenEndOf(const pmud_agent_call& first) const;
  bool IsFrameGone(const pmud_agent_call& first, GoneFrames& frames) const;

  const pid_t pid_;
  const ProcessMemory& memory_;
  Collector& collector_;
  const std::unique_ptr<AgentMemory> agent_;
  PlacedPatches patches_;
  // It is unset unless the session takes stacks.
  std::optional<ProcessRules> rules_;
  uint64_t next_mappings_read_ns_ = 0;
  std::map<pid_t, Thread> threads_;
  // For the calls of a fiber whose thread has exited.
  ThreadIdentity last_thread_;
  std::set<uint64_t> known_jumps_;
};

}  // namespace pmud
