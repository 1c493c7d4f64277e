// Proves from a process's stacks that a call is over, though none of its exits was hit.
//
// gone_frames_x86.cc and gone_frames_arm64.cc implement this, by the rules that uprobes have.
#pragma once

#include <set>

#include "abi/agent.h"
#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

// It serves for one look through the calls in progress. The process may be running.
class GoneFrames {
 public:
  // `tids` are the process's threads.
  GoneFrames(const ProcessMemory& memory, std::set<pid_t> tids)
      : memory_(memory), stacks_(memory), tids_(std::move(tids)) {}

  // `first` is the first call in the frame at `frame_address`.
  bool IsReturnAddressGone(const pmud_agent_call& first, uint64_t frame_address);

 private:
  const ProcessMemory& memory_;
  PageReader stacks_;

  // The rest is for arm64. A target can write any tid and any address into its calls, so only its
  // own threads are looked at, and only so much is searched. That is enough for a page for each
  // call.
  std::set<pid_t> tids_;
  uint64_t pages_left_ = uint64_t{2} * PMUD_AGENT_MAX_CALLS;
};

}  // namespace pmud
