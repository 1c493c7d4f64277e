// An IFUNC's symbol is a resolver, which the loader runs once to choose the function's code. The
// symbolizer runs nothing: it asks for the resolvers to be run, and is told what they chose.
#pragma once

#include <set>
#include <vector>

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

// The functions whose address the resolver takes.
std::set<Address> CandidatesOf(Module& module, const Symbol& resolver);

// Adds the chosen code, or asks for the resolvers.
void AddIfuncs(Module& module, const sym::Match& match, const std::vector<Function>& ifuncs,
               Places& found);

}  // namespace pmud
