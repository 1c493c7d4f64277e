// Makes the site for one match of a SPEC: chooses its instruction, and fills in the sym::Site that
// the daemon gets. resolve.cc calls these in the order in which they are declared.
#pragma once

#include "symbolizer/specs/spec_matches.h"
#include "symbolizer/values/compiler.h"

namespace pmud {

// The error says why the match cannot be probed, and is meant to follow "cannot probe f: ".
Result<EntrySite> PlanSite(Module& module, const sym::Wanted& wanted, const SpecMatch& match);

// A marker has no return, so -r pairs it with the markers that end what it begins. The error is as
// that of PlanSite.
Result<> AddEndMarkers(Module& module, const sym::Wanted& wanted, const SpecMatch& start,
                       sym::Site& out);

// Adds the fields, and the program that filters a hit and takes its values.
Result<> AddValues(Module& module, const ValueCompiler& compiler, const SpecMatch& match,
                   const EntrySite& entry, sym::Site& out);

// Sets the site's name, its kind, its offset, and what the daemon must know of the instruction.
void DescribeSite(Module& module, const SpecMatch& match, const EntrySite& entry, sym::Site& out);

// Adds what `pmuclient explain` shows: the instruction's address and text, and remarks.
void ExplainSite(Module& module, const SpecMatch& match, const EntrySite& entry, sym::Site& out);

}  // namespace pmud
