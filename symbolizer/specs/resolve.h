// Turns a SPEC into the instructions to probe. This is the symbolizer's main question, and takes
// these steps:
//
//   1. spec_matches.h finds what the name means: functions, inlined copies, lines or markers.
//   2. sites/site_planner.h chooses an instruction for each, and sites/site_check.h confirms it.
//   3. values/compiler.h compiles the captures and the filter for that instruction.
//   4. match_notices.h says what was left out, or may mislead.
//
// The exits of a function are a question of their own, which Module::Bodies answers.
#pragma once

#include "symbolizer/module/module.h"

namespace pmud {

// Matches that cannot be probed are left out, with a notice. It fails if that leaves none.
Result<sym::Sites> ResolveSites(Module& module, const sym::Match& request);

// For `pmuclient list`: only the names of the matches that can be probed, sorted.
Result<sym::Sites> ListSites(Module& module, const sym::Match& request);

}  // namespace pmud
