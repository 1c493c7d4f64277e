// On arm64, ptrace gives each kind of register as a set of its own, named by an NT_ constant.
#pragma once

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <optional>
#include <string>

#include "common/bytes.h"

namespace pmud {

// The result is empty if the thread or the machine has no such set.
inline std::string ReadRegisterSet(pid_t tid, int set, size_t max_bytes) {
  std::string bytes(max_bytes, '\0');
  iovec buffer{bytes.data(), bytes.size()};
  bytes.resize(ptrace(PTRACE_GETREGSET, tid, long{set}, &buffer) == 0 ? buffer.iov_len : 0);
  return bytes;
}

template <typename T>
std::optional<T> ReadRegisterSetAs(pid_t tid, int set) {
  const std::string bytes = ReadRegisterSet(tid, set, sizeof(T));
  return bytes.size() == sizeof(T) ? std::optional(Load<T>(bytes.data())) : std::nullopt;
}

inline void WriteRegisterSet(pid_t tid, int set, const void* bytes, size_t size) {
  iovec buffer{const_cast<void*>(bytes), size};
  ptrace(PTRACE_SETREGSET, tid, long{set}, &buffer);
}

}  // namespace pmud
