// Checks sites that another symbolizer process has chosen.
//
// A symbolizer that has read a user's hostile debug file may be under that user's control, and a
// probe in the wrong place makes a program run other code. So the daemon has the sites of users
// other than root checked by a fresh symbolizer, which sees the probed file and nothing else.
#pragma once

#include "symbolizer/module/module.h"

namespace pmud {

// Returns the sites that SiteCheck confirms, that are safe to probe, and whose semaphore, if they
// have one, is that of a marker at the same address.
sym::Offsets ValidateSites(Module& module, const sym::Offsets& sites);

}  // namespace pmud
