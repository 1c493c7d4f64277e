// Sizes the BPF maps for one plan, so that a session pays only for the tables that it uses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi/bpf/settings.h"
#include "common/result.h"
#include "daemon/plan/instrumentation.h"

struct probe_bpf;

namespace pmud {

// The most exits that may be added while a trace runs, as calls jump to new code.
inline constexpr size_t kMaxLateSites = 32'768;

// The most calls that may be under way at once.
size_t MaxOpenCalls(const Rights& rights);
// The most living threads that the fallback for older kernels can tell apart.
size_t MaxFallbackThreads(const Rights& rights);
// The size of an entry in the tables of calls: a pmud_call with only the details that are in use.
size_t CallEntryBytes(const pmud_config& config);

// Call this before the load. In a calibration, no call ends without passing an exit.
Result<> SizeMaps(const Instrumentation& plan, bool is_calibration, const probe_bpf& skeleton);

// What the session's tables take when they are full, for a member's quota. It leaves out the ring,
// and the storage that the kernel keeps for each thread.
uint64_t MaxTableBytes(const probe_bpf& skeleton);

}  // namespace pmud
