// Keeps a MappingHistory from the kernel's mmap, fork, exec and exit events. They have buffers of
// their own, so samples never crowd them out.
#pragma once

#include <linux/perf_event.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/memory_map.h"
#include "common/result.h"
#include "daemon/capture/mapping_history.h"

namespace pmud {

class MappingTracker {
 public:
  // Blocks, to read what is mapped already. `pids` may be empty, for every process. With `follow`
  // their descendants are tracked too.
  static Result<std::unique_ptr<MappingTracker>> Start(std::vector<pid_t> pids, bool follow);

  // Each signals an edge when Update is due.
  std::vector<int> wake_fds() const;
  void Update();

  // No hit from before this time is still to be read.
  void HitsReadUpTo(uint64_t time_ns);

  const MappingHistory& history() const { return history_; }

  // Whether events came faster than they could be kept. Stacks from around then are cut.
  bool fell_behind() const { return fell_behind_; }

 private:
  struct Buffer {
    Fd event;
    MemoryMap<perf_event_mmap_page> memory;
  };

  MappingTracker(std::vector<pid_t> pids, bool follow) : pids_(std::move(pids)), follow_(follow) {}

  void ReadExistingMappings(uint64_t time_ns);
  // Returns false if the kernel lost events.
  bool Drain(const Buffer& buffer);
  void Apply(const perf_event_header& header, std::string_view body);
  void ForgetBefore(uint64_t time_ns);

  std::vector<pid_t> pids_;  // sorted
  const bool follow_;
  std::vector<Buffer> buffers_;
  std::string record_;
  MappingHistory history_;
  uint64_t last_forgotten_ns_ = 0;
  bool fell_behind_ = false;
};

}  // namespace pmud
