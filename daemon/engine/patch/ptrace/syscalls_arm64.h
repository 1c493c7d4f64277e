// How a system call is made on arm64: by `svc #0`, with its number in x8.
#pragma once

#include "daemon/engine/patch/memory/process_memory.h"

namespace pmud {

inline constexpr int kSyscallNumberRegister = 8;
inline constexpr uint64_t kSvcBytes = 4;

inline bool IsSvcAt(uint64_t address, const ProcessMemory& memory) {
  constexpr uint32_t kSvc = 0xd4000001;
  return memory.ReadAs<uint32_t>(address) == kSvc;
}

}  // namespace pmud
