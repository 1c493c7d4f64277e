// Makes a profile count each nanosecond once, when one probed function calls another.
//
// A call's time and counters include those of the calls inside it. If `outer` takes 10 ms, of which
// 4 ms are in `inner`, then main;outer must weigh 6 ms and main;outer;inner 4 ms.
//
// Usually the stacks show which call lies inside which. But if `outer` reaches `inner` by a tail
// jump, the stack is main;inner. Then only that row's `tail_caller` says that main;outer includes
// it.
#pragma once

#include "client/views/profile/profile.h"

namespace pmud {

// Fills in each row's `self`, and puts tail callers back into its frames, to give main;outer;inner.
// A row with a count of 0 stands for calls that a replay left out, and serves only to link other
// rows.
void CountNestedCallsOnce(Profile& profile);

}  // namespace pmud
