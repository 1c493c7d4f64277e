// The unit of work that a session offers to an engine. Each job ends up with exactly one engine,
// which is why the engines' counts can be added up.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace pmud {

// To report the hits of one probe.
struct Job {
  uint32_t probe = 0;  // an index into Instrumentation::sites
  // Without a process, the job covers all that the trace does.
  std::optional<pid_t> process;
};

// An engine may decline a job as it was offered, or only for some processes, with an entry for
// each.
struct Declined {
  Job job;
  // A clause that names the probe, such as "the kernel refuses a probe on libc:malloc". The user
  // sees it if no other engine takes the job.
  std::string reason;
};

}  // namespace pmud
