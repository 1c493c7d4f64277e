// pmud --check-config. It needs no root, and probes nothing.
#pragma once

#include <string>

#include "common/result.h"

namespace pmud {

// Also looks up each probe's functions and values. A missing file gets only a warning.
Result<> CheckConfig(const std::string& path);

}  // namespace pmud
