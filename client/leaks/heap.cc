#include "client/leaks/heap.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"

namespace pmud {
namespace {

// A sweep waits until the tables have doubled, and have grown by at least this much.
constexpr size_t kMinGrowthBetweenSweeps = size_t{1} << 14;
// A thread that has allocated nothing for so long is no longer inside an allocator.
constexpr uint64_t kLongestAllocatorCallNs = 2 * kNsPerSecond;

}  // namespace

void Heap::ForgetInnerAllocations(Recent& recent, uint64_t began_ns) {
  while (recent.last().began_ns >= began_ns && recent.last().time_ns > began_ns) {
    const Allocation inner = std::exchange(recent.last(), {});
    --recent.count;
    const auto found = addresses_.find(inner.address);
    if (found != addresses_.end() && found->second.time_ns == inner.time_ns)
      found->second.stack.reset();
  }
}

void Heap::Allocate(uint32_t tid, uint64_t began_ns, uint64_t address, const Block& block) {
  Recent& recent = threads_[tid];
  ForgetInnerAllocations(recent, began_ns);
  ++recent.count;
  recent.last() = {address, began_ns, block.time_ns};
  last_allocation_ns_ = std::max(last_allocation_ns_, block.time_ns);
  Set(address, block);
}

// An allocation is reported before its block can be freed. So once a free's time is complete, the
// allocations before it have all come.
void Heap::CompleteUntil(uint64_t time_ns) {
  const auto size = [this] { return addresses_.size() + threads_.size(); };
  if (size() < 2 * size_after_sweep_ + kMinGrowthBetweenSweeps) return;
  boost::unordered::erase_if(addresses_, [time_ns](const auto& entry) {
    return !entry.second.stack && entry.second.time_ns < time_ns;
  });
  boost::unordered::erase_if(threads_, [time_ns](auto& entry) {
    return entry.second.last().time_ns + kLongestAllocatorCallNs < time_ns;
  });
  size_after_sweep_ = size();
}

}  // namespace pmud
