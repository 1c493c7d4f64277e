// Implements `pmud --check-config`, which finds a config's mistakes before it is deployed. It needs
// no root, and attaches no probe.
#pragma once

#include <string>

#include "common/result.h"

namespace pmud {

// Reads the config, and looks up each probe's functions and values in its file. A file that is
// missing gets only a warning, since a standing probe waits for its file to appear.
Result<> CheckConfig(const std::string& path);

}  // namespace pmud
