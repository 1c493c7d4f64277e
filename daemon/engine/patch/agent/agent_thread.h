// One thread's shared memory, as the daemon reads it. The target may change any of it at any time.
#pragma once

#include <array>
#include <atomic>

#include "daemon/engine/patch/agent/record_queue.h"

namespace pmud {

struct AgentThread {
  ThreadIdentity identity;
  pmud_thread* memory = nullptr;
  // Where its next record is.
  size_t current_ring = PMUD_RING_USUAL;
  std::array<uint64_t, PMUD_RINGS> bytes_read{};

  template <typename T>
  T* PartAt(uint64_t offset) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(memory) + offset);
  }
};

template <typename T>
T ReadShared(const T& value) {
  return std::atomic_ref(const_cast<T&>(value)).load(std::memory_order_acquire);
}

}  // namespace pmud
