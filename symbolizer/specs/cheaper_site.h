// Moves the probe of a function's entry on to the first instruction that the kernel emulates, if
// this trace would see there exactly what it sees at the entry.
//
// SitePlanner moves a probe only past instructions that leave every argument alone, so its site
// suits any trace. This goes further, because it knows which values the trace reads:
//
//   mov %rsi,%rdx     the planner's site: single-stepped
//   xor %esi,%esi
//   jmp other         emulated. A count needs no value, and a capture of arg1 can read rdx.
//
// A probe never passes an access through a pointer. A call with a bad pointer would crash before it
// was seen, and that is the call that the user most wants to see.
#pragma once

#include "symbolizer/specs/spec_matches.h"

namespace pmud {

// `site` has the program that was compiled for `entry`. If there is a cheaper site, this rewrites
// that program for it, and returns it. Otherwise it returns `entry`.
EntrySite MoveToCheaperSite(Module& module, const sym::Wanted& wanted, const SpecMatch& match,
                            const EntrySite& entry, sym::Site& site);

}  // namespace pmud
