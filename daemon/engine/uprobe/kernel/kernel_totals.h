// Reads what the BPF programs have counted. These block, since they take a system call for each
// probe and each group.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/bpf/bpf_object.h"
#include "daemon/engine/totals.h"

namespace pmud {

struct KernelTotals {
  uint64_t hits = 0;
  uint64_t skipped = 0;
  uint64_t lost = 0;
  std::vector<Group> groups;
};

KernelTotals ReadKernelTotals(const BpfObject& object);

// The probes that have gone over --max-rate. The programs ignore them from then on.
std::vector<uint32_t> ReadProbesOverRateLimit(const BpfObject& object);

}  // namespace pmud
