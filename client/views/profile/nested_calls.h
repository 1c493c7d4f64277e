// A call's time and counters include those of the probed calls within it, and a profile must count
// each only once.
//
// Mostly the stacks show which call lies within which. But after `outer` has jumped to `inner`, the
// stack is main;inner, and only the row's tail_caller says that main;outer includes it.
#pragma once

#include "client/views/profile/profile.h"

namespace pmud {

// Fills each row's `self`, and puts tail callers back into its frames: main;outer;inner. A row
// whose count is 0 stands for calls that were left out, and only links others.
void CountNestedCallsOnce(Profile& profile);

}  // namespace pmud
