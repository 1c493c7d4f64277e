// A trace request, checked against the limits and resolved to sites, processes and events. Making
// one changes nothing in any target.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/capture/hit_source.h"
#include "daemon/session/passed_files.h"
#include "daemon/session/services.h"
#include "proto/control.pb.h"

namespace pmud {

struct PlannedProbe {
  std::shared_ptr<CodeFile> file;
  uint32_t moved_by = 0;
};

struct TracePlan {
  // These three list the probes in the same order.
  std::vector<PlannedProbe> probes;
  CaptureOptions capture;
  pb::Header header;

  std::vector<Fd> pidfds;
  std::vector<std::shared_ptr<CodeFile>> expected_files;
  uint64_t max_samples = 0;
  uint64_t duration_ns = 0;
  std::vector<std::string> notices;

  // "libc:malloc"
  std::string ProbeName(uint32_t probe) const;
};

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, PassedFiles& passed,
                                  Services& services);

// Asks which functions or sites of `file` a SPEC means.
enum class SpecQuestion { kList, kResolve };
Task<Result<sym::Answer>> AskAboutSpec(const pb::Spec& spec, CodeFile& file, SpecQuestion kind,
                                       SymbolizerClient& symbolizer);

}  // namespace pmud
