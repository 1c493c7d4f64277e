// Attaches a BPF program to instructions of a file. A probe lasts only as long as its descriptor,
// so none outlives the daemon.
//
// There are two ways. One uprobe_multi link (Linux 6.6) holds any number of probes, and is removed
// in a single wait. Without it each probe is a perf event, and each takes about 100 ms to remove.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"
#include "daemon/access/budget.h"
#include "daemon/engine/uprobe/kernel/cookie_programs.h"

namespace pmud {

// This is BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. A program must be loaded for it.
inline constexpr uint32_t kUprobeMultiAttachType = 48;

// Whether the kernel has uprobe_multi, with a pid filter that covers the process and not one
// thread.
bool HasUprobeMulti();

// On some x86-64 kernels a uretprobe returns through a system call that seccomp filters judge, and
// a filter that does not know it kills the process.
bool UretprobesTripSeccomp();

// Loads a program for uprobes that does nothing.
Result<Fd> LoadEmptyProgram(bool for_multi);

struct Uprobe {
  uint64_t offset = 0;
  // The program can read this at a hit.
  uint64_t cookie = 0;
  // The offset of a count that the kernel raises in each process that has the probe, or 0.
  uint64_t semaphore = 0;
};

struct UprobeLink {
  // This is declared first so that it is given back only after the probes have gone.
  Share share;
  // This is null if the kernel has cookies.
  std::shared_ptr<CookiePrograms> cookie_programs;
  Fd fd;
  uint64_t cookie = 0;  // of its first probe
};

// What the probes of one call to AttachUprobes have in common.
struct UprobeBatch {
  int program = -1;
  bool use_multi = false;
  int file = -1;
  // 0 means every process. A perf event accepts any thread of the process.
  pid_t pid = 0;
  bool is_return = false;
  // Set this if the program needs cookies, and the kernel has none. See BpfObject::cookie_map.
  std::optional<int> cookie_map;
  Share share;
};

// Appends the new links to `links`. If the kernel rejects an instruction, its probe's cookie goes
// to `refused` and the rest are still attached. Fails with the code ESRCH if the process is gone.
Result<> AttachUprobes(const UprobeBatch& batch, std::span<const Uprobe> probes,
                       std::vector<UprobeLink>& links, std::vector<uint64_t>& refused);

}  // namespace pmud
