// Finds the code behind an IFUNC, such as memcpy.
//
// An IFUNC's symbol is not the function but its resolver, which the loader runs once to choose
// among variants. A probe on the symbol would see no calls. The symbolizer runs no code of a
// target's, so it asks the daemon to have the resolvers run (ifunc_runner.h), and is asked again
// with the choices.
#pragma once

#include <vector>

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

// Adds to `found` the code that each IFUNC chose or, if the request lacks the choices, the
// resolvers to run.
void AddIfuncs(Module& module, const sym::Match& request, const std::vector<Function>& ifuncs,
               SpecMatches& found);

}  // namespace pmud
