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
  explicit GoneFrames(const ProcessMemory& memory) : memory_(memory), stacks_(memory) {}

  // `first` is the first call in the frame at `frame_address`.
  bool IsReturnAddressGone(const pmud_agent_call& first, uint64_t frame_address);

 private:
  const ProcessMemory& memory_;
  PageReader stacks_;
  // Nothing can be proven of these on arm64, so they are not asked about again.
  std::set<pid_t> running_tids_;
};

}  // namespace pmud
