// A trace request, checked against the limits and resolved to sites, processes and events. Making
// one changes nothing in any target.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/files/passed_files.h"
#include "daemon/plan/exit_planner.h"
#include "daemon/plan/instrumentation.h"
#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

struct PlannedProbe {
  std::shared_ptr<CodeFile> file;
  // As in sym::CodePoint.
  bool is_inside = false;
  uint32_t view = 0;
};

struct TracePlan {
  // These list the probes in the same order. instrumentation.sites goes on with their exits.
  std::vector<PlannedProbe> probes;
  Instrumentation instrumentation;
  pb::Header header;
  std::vector<pb::ExplainedProbe> explanations;  // if asked for

  // Null unless calls are traced.
  std::unique_ptr<ExitPlanner> exits;
  // The counter that tells the time on a CPU. It may come after those of the header.
  std::optional<size_t> clock;

  Share counter_share;

  std::vector<Fd> pidfds;
  std::vector<std::shared_ptr<CodeFile>> expected_files;
  uint64_t max_samples = 0;
  uint64_t duration_ns = 0;
  pb::Grouping grouping;
  std::vector<std::string> notices;
  Listing listing;

  // "libc:malloc"
  std::string ProbeName(uint32_t probe) const;
};

enum class Purpose { kTrace, kExplain };

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, Purpose purpose,
                                  PassedFiles& passed, Services& services);

}  // namespace pmud
