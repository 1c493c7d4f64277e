// Whether the daemon uses the BPF programs for older kernels, and so refuses some things.
// tests/kernel/fallback_test.cc tests each refusal.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

#include "tests/harness/fixture.h"

namespace pmud::test {

// This does not ask the daemon, so that a fault in its choice cannot make tests skip. The allocator
// of BPF's maps is the newest thing that the usual programs need.
inline bool KernelNeedsFallbackBpf() {
  static const bool needs =
      ReadWhole("/sys/kernel/btf/vmlinux").find("bpf_mem_alloc_init") == std::string::npos;
  return needs;
}

inline bool UsesFallbackBpf() {
  const char* flag = std::getenv("PMUD_TEST_DAEMON_FLAG");
  return KernelNeedsFallbackBpf() ||
         (flag != nullptr && flag == std::string_view("--fallback-bpf"));
}

}  // namespace pmud::test

#define SKIP_WITH_FALLBACK_BPF(feature) \
  if (UsesFallbackBpf()) GTEST_SKIP() << "the BPF programs for older kernels lack " feature
