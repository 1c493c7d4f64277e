#pragma once

#include "common/result.h"

namespace pmud {

// For a helper of the daemon's, before it touches a target's bytes: from here on it is nobody, has
// a limited heap, and ends when the daemon does.
Result<> GiveUpPrivileges(const char* name);

}  // namespace pmud
