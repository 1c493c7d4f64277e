// The blocks that one process has allocated and not freed.
//
// Threads report on their own, so a free can come before the malloc of its block, or after the
// malloc that reuses its address. But an address is in use exactly if its latest event allocated
// it, whatever the order of arrival. An allocation has the time at which its call returned, and a
// free the time at which its call began, so those times are in the true order.
//
// A freed address is remembered until no earlier allocation can still come.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>

#include "client/analysis/kept_stacks.h"

namespace pmud {

class Heap {
 public:
  struct Block {
    uint64_t time_ns = 0;
    uint64_t bytes = 0;
    // It is unset if the block is free, or is not to be reported.
    std::optional<StackNumber> stack;
  };

  // `began_ns` is when the call began that returned the block. One allocator often calls another,
  // as `new` calls malloc. What the thread allocated inside this call is the allocator's own, and
  // is forgotten.
  void Allocate(uint32_t tid, uint64_t began_ns, uint64_t address, const Block& block);
  void Free(uint64_t address, uint64_t time_ns) { Set(address, {.time_ns = time_ns}); }

  // Says that every event which was reported before this time has come.
  void CompleteUntil(uint64_t time_ns);

  // Passes each block that was allocated up to that time to `take`, and forgets it.
  template <typename Take>
  void TakeBlocksUntil(uint64_t time_ns, Take take) {
    ended_ns_ = time_ns;
    boost::unordered::erase_if(addresses_, [&](const auto& entry) {
      const Block& block = entry.second;
      if (block.time_ns <= time_ns && block.stack) take(block);
      return block.time_ns <= time_ns;
    });
  }

  // Whether it has allocated anything since its blocks were last taken.
  bool has_allocated() const { return last_allocation_ns_ > ended_ns_; }
  bool has_ended_before() const { return ended_ns_ > 0; }
  // This includes the freed ones that are still remembered.
  size_t address_count() const { return addresses_.size(); }

 private:
  struct Allocation {
    uint64_t address = 0;
    uint64_t began_ns = 0;
    uint64_t time_ns = 0;
  };
  // A thread's latest allocations, in a ring. An allocator makes few in one call.
  struct Recent {
    std::array<Allocation, 8> allocations;
    uint32_t count = 0;

    Allocation& last() { return allocations[(count - 1) % allocations.size()]; }
  };

  // A program mostly allocates and frees its blocks in the order of their addresses. This keeps
  // neighbours together in the table, which takes its place from the high bits of a hash.
  struct NeighbourlyHash {
    using is_avalanching = void;
    size_t operator()(uint64_t address) const {
      constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
      const uint64_t of_region = (address >> 8) * kGoldenRatio;
      return of_region ^ (of_region >> 56) ^ (address >> 3 & 0x1f);
    }
  };

  void Set(uint64_t address, const Block& block) {
    if (block.time_ns <= ended_ns_) return;
    Block& latest = addresses_[address];
    if (block.time_ns >= latest.time_ns) latest = block;
  }
  void ForgetInnerAllocations(Recent& recent, uint64_t began_ns);

  boost::unordered_flat_map<uint64_t, Block, NeighbourlyHash> addresses_;
  boost::unordered_flat_map<uint32_t, Recent> threads_;
  size_t size_after_sweep_ = 0;
  uint64_t last_allocation_ns_ = 0;
  // The process ran another program at this time, so earlier events are about memory that is gone.
  uint64_t ended_ns_ = 0;
};

}  // namespace pmud
