// Answers `pmuclient doctor`. It really tries each feature, and compares no version numbers.
#pragma once

#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

Task<pb::Diagnosis> Diagnose(Services& services);

}  // namespace pmud
