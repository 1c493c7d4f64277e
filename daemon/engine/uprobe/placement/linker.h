// Makes the kernel's links, which attach a session's BPF programs to its sites.
//
// It refuses a link that would harm a target, or pass the caller's quota. Which sites are wanted in
// which processes is for Placement to say.
#pragma once

#include <vector>

#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/engine/uprobe/placement/traced_processes.h"

namespace pmud {

class Linker {
 public:
  // All three must outlive it. `sites` begins with those of the plan, and may grow.
  Linker(const Instrumentation& plan, Programs& programs, const std::vector<ProbeSite>& sites)
      : plan_(plan), programs_(programs), sites_(sites) {}

  // Links the sites with these indexes at each point, and appends to `links`. Returns the cookies
  // of the probes that the kernel refused. It blocks.
  Result<std::vector<uint64_t>> Link(const std::vector<AttachPoint>& points,
                                     const std::vector<uint32_t>& sites, uint32_t generation,
                                     std::vector<UprobeLink>& links);

 private:
  enum class Program { kRecord, kPrefault };

  Result<> LinkProgram(Program program, const AttachPoint& point,
                       const std::vector<uint32_t>& sites, uint32_t generation, const Share& share,
                       std::vector<UprobeLink>& links, std::vector<uint64_t>& refused);

  const Instrumentation& plan_;
  Programs& programs_;
  const std::vector<ProbeSite>& sites_;
};

// Whether the plan catches any return with a uretprobe.
bool HasUretprobes(const Instrumentation& plan);

}  // namespace pmud
