// Finds where stopped threads will go on: at their pc, and where each signal handler will return
// to.
//
// Code may change under a thread only if none of these lies in the part that changes.
#pragma once

#include <vector>

#include "common/os/process.h"
#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

struct ResumePoint {
  pid_t tid = 0;
  uint64_t pc = 0;
  // The place of the pc in a signal frame, or 0 for the thread's own register.
  uint64_t stored_at = 0;
};

std::vector<ResumePoint> FindResumePoints(const std::vector<pid_t>& tids,
                                          const ProcessMemory& memory,
                                          const std::vector<Mapping>& mappings);

void MoveResumePoint(ResumePoint& point, uint64_t pc, const ProcessMemory& memory);

// Returns null if nothing is mapped there.
const Mapping* MappingAround(const std::vector<Mapping>& mappings, uint64_t address);

}  // namespace pmud
