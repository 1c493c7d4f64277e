// pmud --check-config. It needs no root, and probes nothing.
#pragma once

#include <string>

#include "common/result.h"

namespace pmud {

// Also looks each probe's functions and values up. A file that is not there yet gets only a
// warning.
Result<> CheckConfig(const std::string& path);

}  // namespace pmud
