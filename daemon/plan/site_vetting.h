// A probe in the middle of an instruction makes a program run other code, and a member's probes may
// be in a setuid program for a moment before they are taken out again. A member can supply debug
// files, and may have subverted their own symbolizer with one. So each file's sites are checked
// by a new symbolizer that sees that file and nothing else.
#pragma once

#include <span>

#include "daemon/plan/instrumentation.h"
#include "daemon/state/services.h"

namespace pmud {

// Root's sites pass as they are.
Task<Result<>> VetSites(std::span<const ProbeSite> sites, Services& services);

}  // namespace pmud
