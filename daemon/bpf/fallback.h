// What the daemon does differently when it uses the BPF programs of bpf/probe_fallback.bpf.c.
// kernel_features.h says whether it does.
#pragma once

#include <string>
#include <vector>

#include "abi/bpf/settings.h"
#include "common/result.h"
#include "daemon/plan/instrumentation.h"

struct bpf_object_open_opts;
struct probe_bpf;

namespace pmud {

// The fallback has all the programs, maps and variables of the usual build, so it is opened as the
// same skeleton. Returns null and sets errno if it fails.
probe_bpf* OpenFallbackSkeleton(const bpf_object_open_opts* options);

// Refuses a plan that the fallback cannot carry out.
Result<> CheckFallbackCanServe(const Instrumentation& plan);

// Tells of the values that the patch engine's agent could not have read for it.
void AddFallbackNoticesOfGate(pmud_state& state, std::vector<std::string>& notices);
// Tells of the values and hits that the programs on uprobes have had to give up on.
void AddFallbackNotices(pmud_state& state, const Rights& rights, std::vector<std::string>& notices);

// For `pmuclient doctor`. It fails if the fallback is in use, and says why and what that costs.
Result<std::string> DescribeBpfFeatures();

}  // namespace pmud
