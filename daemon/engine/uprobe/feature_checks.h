// The uprobe engine's lines in `pmuclient doctor`. Each feature is really tried, with a probe on
// the daemon itself, because a kernel's version says little about what it has and allows.
#pragma once

#include <vector>

#include "daemon/engine/engine_factory.h"
#include "daemon/state/daemon_options.h"

namespace pmud {

// Blocks.
std::vector<FeatureCheck> CheckUprobeFeatures(const DaemonOptions& daemon_options);

}  // namespace pmud
