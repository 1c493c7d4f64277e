// Go's compiler writes wrappers that only pass a call on: from Larger[int] to the code that all
// integer types share, from (*T).M to T.M, and between its two calling conventions. A glob, or the
// name of a generic function, matches both the wrapper and the function, and one call would then be
// two hits.
#pragma once

#include <vector>

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

// Removes each wrapper that passes its calls on to another of the matches. `probes_copies` says
// whether inlined copies will be probed.
void DropGoWrappers(Module& module, bool probes_copies, std::vector<SpecMatch>& matches);

}  // namespace pmud
