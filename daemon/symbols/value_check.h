// The symbolizer reads hostile files, and the program that it compiles for a site goes into the
// kernel's tables. So every size and index in it is checked before root uses it.
#pragma once

#include "common/result.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// Checks the site's fields and its program.
Result<> CheckSiteValues(const sym::Site& site);

}  // namespace pmud
