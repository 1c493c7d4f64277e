// Finds out which build of the BPF programs this kernel needs: the usual one, or the fallback of
// bpf/probe_fallback.bpf.c.
//
// Vendors backport features, so a kernel's version says little. Each feature is tried instead, by
// loading a program of a few instructions that uses it.
#pragma once

#include <string_view>
#include <vector>

namespace pmud {

struct KernelFeature {
  std::string_view name;
  // The first release of Linux that offers it to a uprobe's program.
  std::string_view release;
};

// Those of the usual build that this kernel lacks. It is empty if pmud may load no program at all.
const std::vector<KernelFeature>& MissingKernelFeatures();

// For --fallback-bpf. Call this before any other thread is started.
void ForceFallbackBpf();
bool UsesFallbackBpf();

// Whether the fallback is in use, on a kernel that never preempts a uprobe's program. It then works
// in per-CPU memory, and its links have no cookies.
bool FallbackWorksPerCpu();

}  // namespace pmud
