// Maps a file descriptor into memory, and unmaps it when the pointer is destroyed:
//
//   PMUD_ASSIGN(const MemoryMap<char> bytes, MapDescriptor<char>(fd, size, PROT_READ));
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

#include "common/result.h"

namespace pmud {

struct Unmap {
  size_t bytes = 0;
  void operator()(void* address) const { munmap(address, bytes); }
};

template <typename T>
using MemoryMap = std::unique_ptr<T, Unmap>;

template <typename T>
Result<MemoryMap<T>> MapDescriptor(int fd, size_t bytes, int protection, int flags = MAP_SHARED) {
  void* address = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (address == MAP_FAILED) return FailErrno("cannot map {} bytes", bytes);
  return MemoryMap<T>(static_cast<T*>(address), Unmap{bytes});
}

}  // namespace pmud
