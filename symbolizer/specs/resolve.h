// Answers what a SPEC means: as the instructions to probe, with what to do at each, or as names.
#pragma once

#include "symbolizer/module/module.h"

namespace pmud {

Result<sym::Sites> ResolveSites(Module& module, const sym::Match& match);
Result<sym::Sites> ListSites(Module& module, const sym::Match& match);

}  // namespace pmud
