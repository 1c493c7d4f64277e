// Says whether a module has what a WHERE names, for a SPEC that leaves the choice of its file to
// pmud. This is asked of every file that a target maps, so it plans no site, and reads debug info
// only if the search is thorough.
#pragma once

#include "symbolizer/module/module.h"

namespace pmud {

sym::Findings SearchModule(Module& module, const sym::Search& search);

}  // namespace pmud
