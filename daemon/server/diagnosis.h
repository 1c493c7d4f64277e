// Answers `pmuclient doctor`. Each feature is really tried; no version is compared.
#pragma once

#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

Task<pb::Diagnosis> Diagnose(Services& services);

}  // namespace pmud
