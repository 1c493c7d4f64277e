// Plans `SPEC --until SPEC`. There are two ways in which two hits become one sample:
//
// - In one thread, the engines pair them as they pair two markers, and time them like a call.
// - With a key, the two may be in any threads, and under different engines. The engines then report
//   plain hits of both SPECs, and the session pairs those. See daemon/session/pairs/keyed_pairs.h.
#pragma once

#include <vector>

#include "daemon/plan/found_site.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

inline bool PairsByKey(const pb::TraceRequest& request) { return !request.key().empty(); }

// Refuses a request whose other settings do not go with its --until, --key or --under.
Result<> CheckPairsAndUnder(const pb::TraceRequest& request);

// Fails if the key has a meaning at none of the sites of one SPEC. `is_end` is for that of --until.
Result<> CheckKeyHasMeaning(const std::string& key, bool is_end, const sym::Sites& sites);

// Makes each of the plan's probes begin a pair that `ends` end in the same thread. It returns the
// sites that the plan does not have yet.
Result<std::vector<ProbeSite>> PairInThread(const std::vector<FoundSite>& ends, TracePlan& plan);

// Call this when the plan has the probes of both SPECs. Those of --until begin at `first_end`.
Result<> PairByKey(const pb::TraceRequest& request, uint32_t first_end, TracePlan& plan);

}  // namespace pmud
