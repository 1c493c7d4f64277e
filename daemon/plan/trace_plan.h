// A trace request, checked against the limits and resolved to sites, processes and counters.
//
// Making a plan changes nothing in any target, and names no engine. A Session carries one out, and
// `pmuclient explain` only prints it:
//
//   PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, Purpose::kTrace, passed, services));
//   PMUD_CO_ASSIGN(auto session, co_await Session::Start(std::move(plan), services, client));
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/container_name.h"
#include "daemon/files/passed_files.h"
#include "daemon/plan/exit_planner.h"
#include "daemon/plan/instrumentation.h"
#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

struct PlannedProbe {
  std::shared_ptr<CodeFile> file;
  // These two say how to name the probe's own frame. CodePoint in symbolizer.proto explains them.
  bool is_inside = false;
  uint32_t view = 0;
  // As in pb.Spec.
  bool names_address = false;
};

// For a trace whose hits the session pairs by a key. The engines must report every hit, so it is
// the session that leaves pairs out.
struct KeyedPairing {
  // The probes from this one on end pairs. The client is not told of them.
  uint32_t first_end = 0;
  uint32_t sample_every = 0;
  uint64_t slower_than_ns = 0;
};

// A container or a pod that the user named.
struct TargetContainer {
  Fd cgroup_folder;
  uint64_t cgroup = 0;
  ContainerName name;
};

struct TracePlan {
  // A probe has the same index in `probes`, instrumentation.sites, header.probes and
  // `explanations`.
  std::vector<PlannedProbe> probes;
  Instrumentation instrumentation;
  pb::Header header;
  // This is filled in only for Purpose::kExplain.
  std::vector<pb::ExplainedProbe> explanations;

  // Plans more exits while the trace runs. It is null unless the trace has returns.
  std::unique_ptr<ExitPlanner> exits;
  // Every file that has a site, by its descriptor.
  std::map<int, std::shared_ptr<CodeFile>> files;
  std::optional<KeyedPairing> keyed;
  // The index of the counter that gives a call's time on a CPU. If the user did not ask for one, it
  // comes after those in the header.
  std::optional<size_t> clock;
  Share counter_share;

  // One for each of instrumentation.targets. They become readable when their process exits.
  std::vector<Fd> pidfds;
  std::vector<TargetContainer> containers;
  // The targets' program and libraries, as the client found them.
  std::vector<std::shared_ptr<CodeFile>> expected_files;

  // The trace ends at whichever of these comes first. 0 means no limit.
  uint64_t max_samples = 0;
  uint64_t duration_ns = 0;
  pb::Grouping grouping;

  // What the user should know before the first sample.
  std::vector<std::string> notices;
  Listing listing;

  // Returns a name such as "libc:malloc".
  std::string ProbeName(uint32_t probe) const;
  // These find a file that has sites, by its descriptor in ProbeSite::file.
  std::shared_ptr<CodeFile> FileOf(int file) const;
  std::string PathOf(int file) const { return FileOf(file)->path(); }
};

enum class Purpose { kTrace, kExplain };

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, Purpose purpose,
                                  PassedFiles& passed, Services& services);

}  // namespace pmud
