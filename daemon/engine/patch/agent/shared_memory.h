// Memory that a target and the daemon both map.
//
// The target makes it with an anonymous mmap, and the daemon opens that mapping through /proc. So
// the target needs no descriptor, and has no way to shrink the memory under the daemon.
#pragma once

#include <linux/futex.h>

#include "abi/patches.h"
#include "common/os/memory_map.h"
#include "daemon/engine/patch/ptrace/injector.h"

namespace pmud {

class SharedMemory {
 public:
  // If `address` is not 0, the memory replaces what the target has there.
  static Result<SharedMemory> Create(Injector& injector, uint64_t address, size_t bytes);

  uint64_t address_in_target() const { return address_in_target_; }
  size_t bytes() const { return own_.get_deleter().bytes - kPrivateBytes; }
  char* data() const { return own_.get() + kPrivateBytes; }

  // In the daemon, a private page comes just before it.
  static constexpr size_t kPrivateBytes = PMUD_MAX_PAGE_BYTES;

 private:
  SharedMemory(MemoryMap<char> own, uint64_t address_in_target)
      : own_(std::move(own)), address_in_target_(address_in_target) {}

  MemoryMap<char> own_;
  uint64_t address_in_target_;
};

// Has the kernel tell the targets if the daemon dies, so that their patches go quiet at once.
//
// The first word of each memory is a robust futex, which the calling thread holds. When that thread
// ends, the kernel walks its list and sets a bit in each word. The list's links are in the private
// pages, where no target can reach them.
class OwnedMemories {
 public:
  OwnedMemories();
  OwnedMemories(const OwnedMemories&) = delete;
  ~OwnedMemories();

  Result<> Add(const SharedMemory& memory);
  // This sets the bit too.
  void Remove(const SharedMemory& memory);

 private:
  robust_list_head head_{};
  size_t count_ = 0;
};

}  // namespace pmud
