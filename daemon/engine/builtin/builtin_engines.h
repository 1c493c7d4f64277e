// The engines that pmud ships with. This is the only place that names them all.
#pragma once

#include <memory>

#include "daemon/engine/engine_factory.h"

namespace pmud {

std::shared_ptr<EngineFactory> MakeBuiltinEngines();

}  // namespace pmud
