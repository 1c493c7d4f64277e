// Puts a BPF program on instructions of a file. A probe lasts as long as its descriptor, so none
// outlives the daemon.
//
// One uprobe_multi link (Linux 6.6) holds any number of probes and comes off in one wait. Without
// it each probe is a perf event, and each takes about 100 ms to remove.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"
#include "daemon/access/budget.h"

namespace pmud {

// BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. A program must be loaded for it.
inline constexpr uint32_t kUprobeMultiAttachType = 48;

// Whether the kernel has uprobe_multi, and its pid filter means the process, not just one thread.
bool HasUprobeMulti();

// On some x86-64 kernels a uretprobe returns through a system call that seccomp filters judge, and
// a filter that does not know it kills the process.
bool UretprobesTripSeccomp();

// A program for uprobes that does nothing.
Result<Fd> LoadEmptyProgram(bool for_multi);

struct Uprobe {
  uint64_t offset = 0;
  uint64_t cookie = 0;
  // The offset of a count that the kernel raises in each process that has the probe, or 0.
  uint64_t semaphore = 0;
};

struct UprobeLink {
  Share share;  // given back after the probe has gone
  Fd fd;
  uint64_t cookie = 0;  // of its first probe
};

struct UprobeBatch {
  int program = -1;
  bool use_multi = false;
  int file = -1;
  pid_t pid = 0;  // 0 for every process; for a perf event, any of its threads
  bool is_return = false;
  Share share;
};

// Adds to `links`, and to `refused` the cookies of probes on instructions that the kernel rejects.
// Fails with the code ESRCH if the process is gone.
Result<> AttachUprobes(const UprobeBatch& batch, std::span<const Uprobe> probes,
                       std::vector<UprobeLink>& links, std::vector<uint64_t>& refused);

}  // namespace pmud
