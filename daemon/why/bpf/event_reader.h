// Turns the records in the ring of bpf/why/events.h into SchedulerEvents.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "abi/bpf/why.h"
#include "daemon/why/kernel_stacks.h"
#include "daemon/why/scheduler_watch.h"

namespace pmud {

class EventReader {
 public:
  explicit EventReader(KernelStacks::Namer namer) : kernel_stacks_(std::move(namer)) {}

  // Returns nothing for a record that is only a part of an event to come.
  std::optional<SchedulerEvent> Read(const void* record);

 private:
  struct RememberedChunk {
    uint64_t hash = 0;
    std::shared_ptr<const StackChunk> chunk;
  };
  // The programs on one CPU send one event at a time.
  struct CpuState {
    // These mirror the hashes that the kernel keeps, of the chunks that it need not send again.
    std::array<RememberedChunk, PMUD_REMEMBERED_CHUNKS> remembered;
    // The chunks of the event that has this time.
    uint64_t time_ns = 0;
    std::vector<std::shared_ptr<const StackChunk>> chunks;
  };

  void ReadChunk(const pmud_chunk& record);
  std::shared_ptr<ThreadSnapshot> SnapshotOf(const pmud_detailed_event& record);

  KernelStacks kernel_stacks_;
  std::map<uint32_t, CpuState> cpus_;
};

}  // namespace pmud
